#include "formats/common/volumes.hpp"

#include <array>

#include "formats/common/movement.hpp"
#include "ops/shapes.hpp"

namespace ulna::lower {
namespace {

/// Keeps the table of planes small, whatever padding or stride a file states.
constexpr int64_t most_plane_reads = int64_t{1} << 20;

/// Checks the shapes as the file states them, so that any error is in its terms.
Shape result_shape(const Op& op, const Shape& x, const Shape& weights) {
  const TensorInfo input{DataType::float32, x};
  const TensorInfo filter{DataType::float32, weights};
  return op.infer(std::array{&input, &filter}).front().shape;
}

/// [planes, taps]: the input plane that each tap reads for each plane of the result, or `depth`.
ValueId planes_read(Builder& b, const Window& window, bool transposed, int64_t depth,
                    int64_t planes) {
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
  return b.integers({DataType::int64, {planes, window.size[0]}}, indices);
}

/// From [N, D, H, W, C] to [N * planes, H, W, taps * C], where each group's channels stay together.
/// An index of D reads zeros.
ValueId stack_planes(Builder& b, ValueId x, ValueId indices, int64_t groups) {
  const Shape& shape = b.shape(x);
  const Quantization& quantization = b.info(x).quantization;
  const ValueId zero = b.scalar_like(x, quantization ? quantization.zero_point() : 0);
  x = b.reshape(x, {shape[0], shape[1], shape[2] * shape[3] * groups, shape[4] / groups});
  x = b.add(op::Gather{1}, {pad(b, x, {0, 0, 0, 0}, {0, 1, 0, 0}, zero), indices});
  const Shape& reads = b.shape(indices);
  return b.reshape(b.transpose(x, {0, 1, 3, 2, 4}),
                   {shape[0] * reads[0], shape[2], shape[3], reads[1] * shape[4]});
}

/// From [O, taps, H, W, C] to [O, H, W, taps * C].
ValueId stack_taps(Builder& b, ValueId weights) {
  const Shape& shape = b.shape(weights);
  return b.reshape(b.transpose(weights, {0, 2, 3, 1, 4}),
                   {shape[0], shape[2], shape[3], shape[1] * shape[4]});
}

}  // namespace

ValueId convolve_by_planes(Builder& b, Op op, ValueId x, ValueId weights, Convolve convolve) {
  const auto* transposed = op.as<op::TransposedConv>();
  const Window window = transposed != nullptr ? transposed->window : op.as<op::Conv>()->window;
  const int64_t groups = transposed != nullptr ? transposed->groups : op.as<op::Conv>()->groups;
  if (window.rank() != 3 || b.info(x).quantization.per_channel()) return convolve(op, x, weights);
  const Shape shape = result_shape(op, b.shape(x), b.shape(weights));
  if (shape[1] > most_plane_reads / window.size[0]) return convolve(op, x, weights);

  const ValueId indices = planes_read(b, window, transposed != nullptr, b.shape(x)[1], shape[1]);
  for (const std::string_view name : {"size", "stride", "dilation", "pad_before", "pad_after"}) {
    const Shape list = std::get<Shape>(*op.attribute(name));
    op = op.with({name, Shape{list[1], list[2]}});
  }
  const ValueId stacked = stack_planes(b, x, indices, groups);
  return b.reshape(convolve(op, stacked, stack_taps(b, weights)), shape);
}

}  // namespace ulna::lower
