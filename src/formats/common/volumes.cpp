#include "formats/common/volumes.hpp"

#include <array>

#include "formats/common/indices.hpp"

namespace ulna::lower {
namespace {

/// Keeps the table of planes small, whatever padding or stride a file states.
constexpr int64_t most_plane_reads = int64_t{1} << 20;

/// Checks the shapes as the file states them, so that any error is in its terms.
Extents result_shape(const Op& op, const Extents& x, const Extents& weights) {
  const ValueInfo input{DataType::float32, x};
  const ValueInfo filter{DataType::float32, weights};
  return op.infer(std::array{&input, &filter}).front().shape;
}

/// [planes, taps]: the input plane that each tap reads for each plane of the result, or the depth.
Term planes_read(Term x, const MovingWindow& window, bool transposed, Extent planes) {
  const Term plane = iota(x.builder(), DataType::int64, planes).unsqueeze(1);
  const auto number = [&](Extent value) { return plane.scalar_of(value); };
  const Term depth = number(x.extent(1));
  const Term stride = number(window.stride[0]);
  const Term offset = iota(x.builder(), DataType::int64, window.size[0]) * window.dilation[0] -
                      number(window.pad_before[0]);
  const Term source = transposed ? (plane - offset) / stride : plane * stride + offset;
  const Term lands = transposed ? (source * stride).equals(plane - offset) : Term();
  return (lands & (source >= 0) & (source < depth)).select(source, depth);
}

/// From [N, D, H, W, C] to [N * planes, H, W, taps * C], where each group's channels stay together.
/// An index of D reads zeros.
Term stack_planes(Term x, Term indices, int64_t groups) {
  const Extents& shape = x.shape();
  const Quantization& quantization = x.quantization();
  x = x.reshape({shape[0], shape[1], shape[2] * shape[3] * groups, shape[4] / groups});
  x = x.pad(1, 0, 1, quantization.zero_point()).gather(1, indices);
  const Extents& reads = indices.shape();
  return x.transpose({0, 1, 3, 2, 4})
      .reshape({shape[0] * reads[0], shape[2], shape[3], reads[1] * shape[4]});
}

/// From [O, taps, H, W, C] to [O, H, W, taps * C].
Term stack_taps(Term weights) {
  const Shape& shape = weights.shape();
  return weights.transpose({0, 2, 3, 1, 4})
      .reshape({shape[0], shape[2], shape[3], shape[1] * shape[4]});
}

}  // namespace

Term convolve_by_planes(Op op, Term x, Term weights, Convolve convolve) {
  MovingWindow window = MovingWindow::of(op);
  if (window.rank() != 3 || x.quantization().per_channel()) return convolve(op, x, weights);
  const Extents shape = result_shape(op, x.shape(), weights.shape());
  if (shape[1] > most_plane_reads / window.size[0]) return convolve(op, x, weights);

  const Term indices = planes_read(x, window, op.is<op::TransposedConv>(), shape[1]);
  const int64_t groups = op.extent("groups");
  for (Shape* list : {&window.size, &window.stride, &window.dilation}) list->erase(0);
  for (Extents* list : {&window.pad_before, &window.pad_after}) list->erase(0);
  op = with_window(op, window);
  return convolve(op, stack_planes(x, indices, groups), stack_taps(weights)).reshape(shape);
}

}  // namespace ulna::lower
