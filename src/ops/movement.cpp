#include <algorithm>
#include <vector>

#include <ulna/backend/ops/movement.hpp>

#include "base/arithmetic.hpp"
#include "base/tensor_info.hpp"
#include "ops/definition.hpp"
#include "ops/support/strided.hpp"

namespace ulna::op {
namespace {

void check_list(std::string_view name, const Extents& list, const ValueInfo& input) {
  check_model(list.rank() == input.shape.rank(), "{} {} should have an entry for each axis of {}",
              name, list, input);
}

/// The quantisation of `input` when its elements take another shape.
Quantization reshaped_channels(const ValueInfo& input, const Extents& shape) {
  const int axis = input.quantization.axis();
  const Extent outer = input.shape.elements(0, axis);
  for (int place = 0; place < shape.rank(); ++place) {
    if (shape[place] == input.shape[axis] && shape.elements(0, place) == outer) {
      return input.quantization.on_axis(place);
    }
  }
  fail(ErrorKind::unsupported, "can't keep the quantised axis {} of {} in shape {}", axis, input,
       shape);
}

/// The quantisation of the channels that a view selects.
Quantization viewed_channels(const ValueInfo& input, const MovingView& view) {
  const Quantization& all = input.quantization;
  const auto axis = static_cast<int>(std::ranges::find(view.axes, all.axis()) - view.axes.begin());
  if (view.shape.elements() == 0) return {all.scale(), all.zero_point()};
  if (view.steps[axis] == 1 && view.shape[axis] == input.shape[all.axis()]) {
    return all.on_axis(axis);
  }
  const int64_t count = view.steps[axis] == 0 ? Extent(1) : view.shape[axis];
  std::vector<float> scales(count);
  std::vector<int32_t> zero_points(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t channel = view.starts[axis] + i * view.steps[axis];
    scales[i] = all.scale(channel);
    zero_points[i] = all.zero_point(channel);
  }
  return {std::move(scales), std::move(zero_points), axis};
}

ViewAddressing dense(const Shape& shape) {
  return {0, dense_strides(shape)};
}

}  // namespace

Results infer(const Reshape& op, const Inputs& in) {
  in.expect(1);
  const Extents shape = in.attribute("shape", op.shape);
  const bool valid = std::ranges::all_of(shape, [](Extent extent) { return extent >= 0; });
  check_model(valid && shape.elements() == in[0].shape.elements(), "{} can't take shape {}", in[0],
              op.shape);
  ValueInfo result = in.encoded(shape);
  check_model(size_of(result.type) == size_of(in[0].type) &&
                  (result.type != DataType::boolean || in[0].type == DataType::boolean),
              "can't relabel {} as {}", in[0].type, result.type);
  if (!in.has_encoding() && in[0].quantization.per_channel()) {
    result.quantization = reshaped_channels(in[0], shape);
  }
  return {result};
}

void evaluate(const Context& /*context*/, const Reshape& /*op*/, Tensors in, Tensors out) {
  Appender(out[0]).append(in[0], 0, count_of(in[0]));
}

Results infer(const View& op, const Inputs& in) {
  in.expect(1);
  check_list("shape", op.shape, in[0]);
  check_list("starts", op.starts, in[0]);
  check_list("steps", op.steps, in[0]);
  check_permutation(op.axes, in[0].shape);
  const MovingView view{in.attribute("shape", op.shape), op.axes, in.attribute("starts", op.starts),
                        op.steps};
  for (int axis = 0; axis < op.shape.rank(); ++axis) {
    const Extent count = view.shape[axis];
    check_model(count >= 0, "{} can't take shape {}", in[0], op.shape);
    const Extent extent = in[0].shape[static_cast<int>(op.axes[axis])];
    const Extent first = view.starts[axis];
    // Asking makes a guard, so back ends may rely on which axes are taken whole.
    if (count == 0 || (op.steps[axis] == 1 && first == 0 && count == extent)) continue;
    const Extent last = first + (count - 1) * op.steps[axis];
    check_model(std::min(first, last) >= 0 && std::max(first, last) < extent,
                "indices {} to {} are outside axis {} of {}", first, last, op.axes[axis], in[0]);
  }
  ValueInfo result = in[0].with(view.shape);
  if (result.quantization.per_channel()) result.quantization = viewed_channels(in[0], view);
  return {result};
}

void evaluate(const Context& /*context*/, const View& op, Tensors in, Tensors out) {
  copy_block(op.shape, in[0], addressing_of(op, in[0].shape()), out[0], dense(op.shape));
}

Results infer(const Concat& op, const Inputs& in) {
  in.expect(1, SIZE_MAX);
  check_axis(in[0], op.axis);
  check_not_per_channel(in[0]);
  ValueInfo result = in[0];
  for (size_t i = 1; i < in.size(); ++i) {
    check_same_encoding(in[0], in[i]);
    check_rank(in[i], in[0].shape.rank());
    Extents expected = in[0].shape;
    expected[op.axis] = in[i].shape[op.axis];
    check_model(in[i].shape == expected, "can't join {} and {} along axis {}", in[0], in[i],
                op.axis);
    result.shape[op.axis] += expected[op.axis];
  }
  return {result};
}

void evaluate(const Context& /*context*/, const Concat& op, Tensors in, Tensors out) {
  ViewAddressing target = dense(out[0].shape());
  for (const Tensor& part : in) {
    copy_block(part.shape(), part, dense(part.shape()), out[0], target);
    target.offset += part.shape()[op.axis] * target.strides[op.axis];
  }
}

Results infer(const Pad& op, const Inputs& in) {
  in.expect(2);
  check_list("padding", op.before, in[0]);
  check_list("padding", op.after, in[0]);
  check_not_per_channel(in[0]);
  check_same_encoding(in[0], in[1]);
  check_model(in[1].shape.elements() == 1, "fill value {} should have one element", in[1]);
  const Extents before = in.attribute("before", op.before);
  const Extents after = in.attribute("after", op.after);
  ValueInfo result = in[0];
  for (int axis = 0; axis < result.shape.rank(); ++axis) {
    check_model(before[axis] >= 0 && after[axis] >= 0, "padding along axis {} is negative", axis);
    result.shape[axis] += before[axis] + after[axis];
  }
  return {result};
}

void evaluate(const Context& /*context*/, const Pad& op, Tensors in, Tensors out) {
  const Shape& shape = out[0].shape();
  ViewAddressing target = dense(shape);
  copy_block(shape, in[1], {0, Shape::filled(shape.rank(), 0)}, out[0], target);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    target.offset += op.before[axis] * target.strides[axis];
  }
  copy_block(in[0].shape(), in[0], dense(in[0].shape()), out[0], target);
}

Results infer(const Bitcast& /*op*/, const Inputs& in) {
  in.expect(1);
  ValueInfo result = in.encoded(in[0].shape);
  // Passes widen 16-bit floats, and a boolean can't hold every byte.
  check_type(in[0], !is_float(in[0].type) || size_of(in[0].type) > 2);
  check_type(result, result.type != DataType::boolean);
  const auto from = static_cast<int64_t>(size_of(in[0].type));
  const auto to = static_cast<int64_t>(size_of(result.type));
  if (from > to) {
    result.shape.push_back(from / to);
  } else {
    check_model(from < to && result.shape.back() == to / from, "{} can't be read as {}", in[0],
                result.type);
    result.shape.erase(result.shape.rank() - 1);
  }
  return {result};
}

void evaluate(const Context& /*context*/, const Bitcast& /*op*/, Tensors in, Tensors out) {
  std::ranges::copy(in[0].bytes(), out[0].mutable_bytes().begin());
}

Results infer(const Range& op, const Inputs& in) {
  in.expect(0);
  const Extent count = in.attribute("count", op.count);
  check_model(count >= 0, "an axis can't have {} elements", count);
  // This throws if the last one would overflow.
  static_cast<void>(in.attribute("start", op.start) + (count - 1));
  return {{DataType::int64, {count}}};
}

void evaluate(const Context& /*context*/, const Range& op, Tensors /*in*/, Tensors out) {
  const std::span<int64_t> numbers = out[0].mutable_values<int64_t>();
  for (int64_t i = 0; i < op.count; ++i) numbers[i] = op.start + i;
}

Family movement_family() {
  return family_of<Reshape, View, Concat, Pad, Bitcast, Range>();
}

}  // namespace ulna::op
