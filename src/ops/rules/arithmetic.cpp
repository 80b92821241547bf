#include "base/arithmetic.hpp"

#include <algorithm>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "ops/rules/rules.hpp"
#include "ops/shape_rules.hpp"

namespace ulna::rules {
namespace {

/// Every operand is of one float type.
void check_floats(const Operands& in) {
  check_type(in[0], is_float(in[0].type));
  for (size_t i = 1; i < in.size(); ++i) check_same_type(in[0], in[i]);
}

bool takes(UnaryKind kind, DataType type) {
  if (kind == UnaryKind::bitwise_not) return !is_float(type);
  return kind < UnaryKind::bitwise_not ? type != DataType::boolean : is_float(type);
}

bool takes(BinaryKind kind, DataType type) {
  if (kind < BinaryKind::atan2) return type != DataType::boolean;
  if (kind == BinaryKind::atan2) return is_float(type);
  if (kind < BinaryKind::shift_left) return !is_float(type);
  return is_comparison(kind) || is_integer(type);
}

/// The result of arithmetic on a quantised first input, which has the same type.
TensorInfo requantized(const Operands& in, const Shape& shape) {
  TensorInfo result = in.encoded(shape);
  check_activation(in[0]);
  check_activation(result);
  check_same_type(in[0], result);
  return result;
}

TensorInfo quantized_binary(BinaryKind kind, const Operands& in, const Shape& shape) {
  if (kind == BinaryKind::minimum || kind == BinaryKind::maximum) {
    check_same_encoding(in[0], in[1]);
    check_not_per_channel(in[0]);
    return with_shape(in[0], shape);
  }
  check_supported(kind <= BinaryKind::multiply, "is not implemented for quantised {}", in[0].type);
  check_activation(in[1]);
  TensorInfo result = requantized(in, shape);
  const double a = in[0].quantization.scale();
  const double b = in[1].quantization.scale();
  // A sum's terms must be finite too, or two infinities could cancel.
  check_multiplier(kind == BinaryKind::multiply ? a * b : std::max(a, b) * 0x1p16, result);
  return result;
}

/// As [batch, heads, length, depth].
Shape by_heads(Shape shape, bool interleaved) {
  if (interleaved) std::swap(shape[1], shape[2]);
  return shape;
}

}  // namespace

Results infer(const op::Softmax& op, const Operands& in) {
  in.expect(1);
  check_axis(in[0], op.axis);
  check_model(std::isfinite(op.beta), "beta is {}, and should be finite", op.beta);
  if (!in[0].quantization) {
    check_floats(in);
    return {in[0]};
  }
  const TensorInfo result = in.encoded(in[0].shape);
  check_activation(in[0]);
  check_activation(result);
  check_multiplier(1, result);
  check_supported(op.beta >= 0, "is not implemented for quantised input and a negative beta");
  return {result};
}

Results infer(const op::Normalize& op, const Operands& in) {
  in.expect(1, 3);
  check_floats(in);
  check_axes(in[0], op.axes);
  for (size_t i = 1; i < in.size(); ++i) check_broadcasts(in[i], in[0].shape);
  return {in[0]};
}

Results infer(const op::Attention& op, const Operands& in) {
  in.expect(3, 4);
  check_floats(in);
  for (size_t i = 0; i < 3; ++i) check_rank(in[i], 4);
  const Shape query = by_heads(in[0].shape, op.interleaved_query);
  const Shape key = by_heads(in[1].shape, op.interleaved_key_value);
  const Shape value = by_heads(in[2].shape, op.interleaved_key_value);
  check_model(key[0] == query[0] && key[1] > 0 && query[1] % key[1] == 0 && key[3] == query[3],
              "key {} doesn't suit query {}", in[1], in[0]);
  check_model(std::equal(key.begin(), key.end() - 1, value.begin()), "value {} doesn't suit key {}",
              in[2], in[1]);
  if (in.size() > 3) check_broadcasts(in[3], {query[0], query[1], query[2], key[2]});
  check_model(op.masked_below < 0, "masked_below should be negative, but is {}", op.masked_below);
  return {{in[0].type, by_heads({query[0], query[1], query[2], value[3]}, op.interleaved_output)}};
}

Results infer(const op::Lstm& op, const Operands& in) {
  in.expect(4);
  check_floats(in);
  check_rank(in[0], 3);
  check_rank(in[1], 2);
  const int64_t steps = in[0].shape[0];
  const int64_t batch = in[0].shape[1];
  const int64_t units = in[1].shape[1];
  check_shape(in[0], {steps, batch, checked_mul(units, 4)});
  check_shape(in[1], {4 * units, units});
  check_shape(in[2], {batch, units});
  check_shape(in[3], {batch, units});
  check_bounds(op.cell_bounds, in[0].type);
  return {{in[0].type, {steps, batch, units}}, in[2], in[3]};
}

Results infer(const op::Unary& op, const Operands& in) {
  in.expect(1);
  check_not_quantized(in[0]);
  check_type(in[0], takes(op.kind, in[0].type));
  return {in[0]};
}

Results infer(const op::Binary& op, const Operands& in) {
  in.expect(2);
  check_same_type(in[0], in[1]);
  check_type(in[0], takes(op.kind, in[0].type));
  TensorInfo result{is_comparison(op.kind) ? DataType::boolean : in[0].type,
                    broadcast_shapes(in[0].shape, in[1].shape)};
  if (in[0].quantization || in[1].quantization)
    result = quantized_binary(op.kind, in, result.shape);
  check_bounds(op.bounds, result.type);
  return {result};
}

Results infer(const op::Clamp& op, const Operands& in) {
  in.expect(1);
  check_bounds(op.bounds, in[0].type);
  return {in[0]};
}

Results infer(const op::Cast& /*op*/, const Operands& in) {
  in.expect(1);
  const TensorInfo result = in.encoded(in[0].shape, {in[0].type});
  check_not_quantized(result);
  return {result};
}

Results infer(const op::Quantize& /*op*/, const Operands& in) {
  in.expect(1);
  check_type(in[0], in[0].type == DataType::float32);
  const TensorInfo result = in.encoded(in[0].shape);
  check_model(static_cast<bool>(result.quantization), "its result {} should be quantised", result);
  check_type(result, is_integer(result.type) && size_of(result.type) <= 4);
  for (const float scale : result.quantization.scales()) {
    check_model(scale > 0, "{} has scale {}, which should be positive", result, scale);
  }
  check_zero_points(result);
  return {result};
}

Results infer(const op::Dequantize& /*op*/, const Operands& in) {
  in.expect(1);
  check_model(static_cast<bool>(in[0].quantization), "{} should be quantised", in[0]);
  check_zero_points(in[0]);
  return {{DataType::float32, in[0].shape}};
}

Results infer(const op::DynamicQuantize& /*op*/, const Operands& in) {
  in.expect(1);
  check_type(in[0], in[0].type == DataType::float32);
  return {{DataType::uint8, in[0].shape}, {DataType::float32}, {DataType::uint8}};
}

Results infer(const op::Rescale& op, const Operands& in) {
  in.expect(1);
  const TensorInfo result = in.encoded(in[0].shape);
  check_quantized(in[0]);
  check_quantized(result);
  check_multiplier(in[0].quantization.scale(), result);
  check_bounds(op.bounds, result.type);
  return {result};
}

Results infer(const op::Reduce& op, const Operands& in) {
  in.expect(1);
  check_axes(in[0], op.axes);
  check_not_per_channel(in[0]);
  const Shape shape = reduced_shape(in[0].shape, op.axes);
  if (op.kind == ReduceKind::minimum || op.kind == ReduceKind::maximum) {
    return {with_shape(in[0], shape)};
  }
  check_type(in[0], in[0].type != DataType::boolean);
  if (op.kind == ReduceKind::product) check_not_quantized(in[0]);
  if (!in[0].quantization) return {{in[0].type, shape}};
  const TensorInfo result = requantized(in, shape);
  check_multiplier(in[0].quantization.scale(), result);
  return {result};
}

Results infer(const op::Cumulate& op, const Operands& in) {
  in.expect(1);
  check_axis(in[0], op.axis);
  check_supported(op.kind == ReduceKind::sum || op.kind == ReduceKind::product,
                  "is not implemented for a running {}", name_of(op.kind));
  check_not_quantized(in[0]);
  check_type(in[0], in[0].type != DataType::boolean);
  return {in[0]};
}

Results infer(const op::Fourier& /*op*/, const Operands& in) {
  in.expect(1);
  check_floats(in);
  check_model(in[0].shape.rank() >= 2 && in[0].shape.back() == 2,
              "{} should end in an axis of real and imaginary parts", in[0]);
  return {in[0]};
}

}  // namespace ulna::rules
