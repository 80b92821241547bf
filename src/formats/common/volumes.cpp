#include "formats/common/volumes.hpp"

#include <array>

namespace ulna::lower {
namespace {

/// Keeps the table of planes small, whatever padding or stride a file states.
constexpr int64_t most_plane_reads = int64_t{1} << 20;

/// Checks the shapes as the file states them, so that any error is in its terms.
Shape result_shape(const Op& op, const Shape& x, const Shape& weights) {
  const TensorInfo input{DataType::float32, x};
  const TensorInfo filter{DataType::float32, weights};
  return op.infer_tensors(std::array{&input, &filter}).front().shape;
}

/// [planes, taps]: the input plane that each tap reads for each plane of the result, or the depth.
Term planes_read(Term x, const Window& window, bool transposed, int64_t planes) {
  const int64_t depth = x.extent(1);
  const int64_t stride = window.stride[0];
  std::vector<int64_t> indices;
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t tap = 0; tap < window.size[0]; ++tap) {
      const int64_t offset = tap * window.dilation[0] - window.pad_before[0];
      const int64_t source = transposed ? (plane - offset) / stride : plane * stride + offset;
      const bool lands = !transposed || (plane - offset) % stride == 0;
      indices.push_back(lands && source >= 0 && source < depth ? source : depth);
    }
  }
  return x.integers({DataType::int64, {planes, window.size[0]}}, indices);
}

/// From [N, D, H, W, C] to [N * planes, H, W, taps * C], where each group's channels stay together.
/// An index of D reads zeros.
Term stack_planes(Term x, Term indices, int64_t groups) {
  const Shape& shape = x.shape();
  const Quantization& quantization = x.quantization();
  x = x.reshape({shape[0], shape[1], shape[2] * shape[3] * groups, shape[4] / groups});
  x = x.pad(1, 0, 1, quantization.zero_point()).gather(1, indices);
  const Shape& reads = indices.shape();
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
  const auto* transposed = op.as<op::TransposedConv>();
  const Window window = transposed != nullptr ? transposed->window : op.as<op::Conv>()->window;
  const int64_t groups = transposed != nullptr ? transposed->groups : op.as<op::Conv>()->groups;
  if (window.rank() != 3 || x.quantization().per_channel()) return convolve(op, x, weights);
  const Shape shape = result_shape(op, x.shape(), weights.shape());
  if (shape[1] > most_plane_reads / window.size[0]) return convolve(op, x, weights);

  const Term indices = planes_read(x, window, transposed != nullptr, shape[1]);
  for (const std::string_view name : {"size", "stride", "dilation", "pad_before", "pad_after"}) {
    const Shape list = std::get<Shape>(*op.attribute(name));
    op = op.with({name, Shape{list[1], list[2]}});
  }
  return convolve(op, stack_planes(x, indices, groups), stack_taps(weights)).reshape(shape);
}

}  // namespace ulna::lower
