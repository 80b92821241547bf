#include <algorithm>
#include <vector>

#include <ulna/backend/copy.hpp>
#include <ulna/backend/host_handle.hpp>
#include <ulna/backend/layout.hpp>

#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "memory/allocation.hpp"

namespace ulna {
namespace {

constexpr int mask_bits = 32;

Shape pick(const Shape& list, const Shape& axes) {
  Shape picked;
  for (const int64_t axis : axes) picked.push_back(list[static_cast<int>(axis)]);
  return picked;
}

int position_of(int64_t axis, const Shape& axes) {
  return static_cast<int>(std::ranges::find(axes, axis) - axes.begin());
}

/// Reads `bytes` as a dense tensor of `shape`, and writes its transposition as `result`.
Tensor transpose_bytes(std::span<const std::byte> bytes, const Shape& shape, const Shape& axes,
                       TensorInfo result) {
  PassthroughTensorHandle source({result.type, shape});
  source.wrap(bytes.data());
  HostTensorHandle transposed(source, {result.type, pick(shape, axes)}, 0,
                              pick(source.strides(), axes));
  Tensor tensor = uninitialised_tensor(Context(), std::move(result));
  copy_out(transposed, tensor.mutable_bytes());
  return tensor;
}

/// Each layout is some order of these four axes, of which two may be merged.
enum DepthwiseAxis : uint8_t { input_axis, multiplier_axis, height_axis, width_axis };

Shape order_of(DepthwiseLayout layout) {
  switch (layout) {
    case DepthwiseLayout::multiplier_first:
      return {multiplier_axis, input_axis, height_axis, width_axis};
    case DepthwiseLayout::channels_last:
      return {height_axis, width_axis, input_axis, multiplier_axis};
    case DepthwiseLayout::channels_first: break;
  }
  return {input_axis, multiplier_axis, height_axis, width_axis};
}

/// Where a layout stores an axis, merged or not.
int stored_axis(DepthwiseLayout layout, int axis) {
  const int position = position_of(axis, order_of(layout));
  switch (layout) {
    case DepthwiseLayout::multiplier_first: return position;
    case DepthwiseLayout::channels_last: return std::min(position + 1, 3);
    case DepthwiseLayout::channels_first: break;
  }
  return std::max(position, 1);
}

/// The extents of the four axes, by `DepthwiseAxis`.
Shape extents_of(const TensorInfo& info, DepthwiseLayout layout, int64_t multiplier) {
  const Shape& shape = info.shape;
  const bool merged = layout != DepthwiseLayout::multiplier_first;
  const bool valid = shape.rank() == 4 && multiplier > 0 && shape[0] == (merged ? 1 : multiplier) &&
                     (!merged || shape[stored_axis(layout, input_axis)] % multiplier == 0);
  check_argument(valid && quantization_fits(info),
                 "{} can't be depthwise weights in that layout with multiplier {}", info,
                 multiplier);
  return {shape[stored_axis(layout, input_axis)] / (merged ? multiplier : 1), multiplier,
          shape[stored_axis(layout, height_axis)], shape[stored_axis(layout, width_axis)]};
}

/// `count` channels of `all`, of which channel `i` is `index(i)`.
template <class Index>
Quantization pick_channels(const Quantization& all, int64_t count, int axis, Index index) {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  for (int64_t i = 0; i < count; ++i) {
    scales.push_back(all.scale(index(i)));
    zero_points.push_back(all.zero_point(index(i)));
  }
  return {std::move(scales), std::move(zero_points), axis};
}

/// One scale and zero point for each output channel.
Quantization by_output_channel(const Quantization& stored, DepthwiseLayout layout,
                               const Shape& extents) {
  if (layout != DepthwiseLayout::multiplier_first) return stored;
  const int64_t multiplier = extents[multiplier_axis];
  return pick_channels(stored, extents[input_axis] * multiplier, 0, [&](int64_t channel) {
    return stored.axis() == 0 ? channel % multiplier : channel / multiplier;
  });
}

Quantization for_multiplier_first(const Quantization& channels, const Shape& extents) {
  const int64_t multiplier = extents[multiplier_axis];
  const auto layout = DepthwiseLayout::multiplier_first;
  for (const Quantization& candidate :
       {pick_channels(channels, extents[input_axis], 1, [&](int64_t i) { return i * multiplier; }),
        pick_channels(channels, multiplier, 0, [](int64_t m) { return m; })}) {
    if (by_output_channel(candidate, layout, extents) == channels.on_axis(0)) return candidate;
  }
  fail(ErrorKind::unsupported,
       "[M,I,H,W] has no axis for scales that vary with both the input channel and the multiplier");
}

Quantization convert_quantization(const Quantization& stored, DepthwiseLayout from,
                                  DepthwiseLayout to, const Shape& extents) {
  if (!stored.per_channel() || from == to) return stored;
  for (const int axis : {height_axis, width_axis}) {
    if (stored.axis() == stored_axis(from, axis)) return stored.on_axis(stored_axis(to, axis));
  }
  const Quantization channels = by_output_channel(stored, from, extents);
  if (to == DepthwiseLayout::multiplier_first) return for_multiplier_first(channels, extents);
  return channels.on_axis(stored_axis(to, input_axis));
}

}  // namespace

TensorInfo permute(const TensorInfo& info, const Shape& axes) {
  if (axes.rank() == 0) return info;
  bool valid = axes.rank() == info.shape.rank();
  for (int axis = 0; axis < axes.rank(); ++axis) valid &= position_of(axis, axes) < axes.rank();
  check_argument(valid, "{} doesn't list each axis of {} once", axes, info);

  TensorInfo result = with_shape(info, pick(info.shape, axes));
  if (info.quantization.per_channel()) {
    result.quantization = info.quantization.on_axis(position_of(info.quantization.axis(), axes));
  }
  return result;
}

Tensor permute(const Tensor& tensor, const Shape& axes) {
  if (axes.rank() == 0) return tensor.clone();
  return transpose_bytes(tensor.bytes(), tensor.shape(), axes, permute(tensor.info(), axes));
}

TensorInfo convert_depthwise(const TensorInfo& info, DepthwiseLayout from, DepthwiseLayout to,
                             int64_t multiplier) {
  const Shape extents = extents_of(info, from, multiplier);
  Shape shape = Shape::filled(4, 1);
  for (int axis = 0; axis < 4; ++axis) shape[stored_axis(to, axis)] *= extents[axis];
  return {info.type, shape, convert_quantization(info.quantization, from, to, extents)};
}

Tensor convert_depthwise(const Tensor& weights, DepthwiseLayout from, DepthwiseLayout to,
                         int64_t multiplier) {
  Shape axes = order_of(to);
  for (int64_t& axis : axes) axis = position_of(axis, order_of(from));
  const Shape unmerged = pick(extents_of(weights.info(), from, multiplier), order_of(from));
  return transpose_bytes(weights.bytes(), unmerged, axes,
                         convert_depthwise(weights.info(), from, to, multiplier));
}

uint32_t reverse_axis_mask(uint32_t mask, int rank) {
  check_argument(rank >= 0 && rank <= mask_bits, "a mask can't have {} axes", rank);
  uint32_t reversed = 0;
  for (int axis = 0; axis < rank; ++axis) reversed |= (mask >> axis & 1U) << (rank - 1 - axis);
  return reversed;
}

}  // namespace ulna
