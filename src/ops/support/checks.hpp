#pragma once

#include <optional>
#include <span>

#include <ulna/backend/ops/attributes.hpp>

// What shape rules are written with. Each check throws `invalid_model` or `unsupported`.

namespace ulna::op {

/// What a rule is given.
class Inputs {
 public:
  Inputs(std::span<const TensorInfo* const> inputs, const std::optional<Encoding>& encoding)
      : inputs_(inputs), encoding_(encoding) {}

  void expect(size_t count) const { expect(count, count); }
  void expect(size_t least, size_t most) const;
  size_t size() const { return inputs_.size(); }
  const TensorInfo& operator[](size_t index) const { return *inputs_[index]; }

  /// A result in the encoding that the caller asked for, or else in `usual`.
  TensorInfo encoded(const Shape& shape, const Encoding& usual) const;
  /// The same, where the usual encoding is the first input's.
  TensorInfo encoded(const Shape& shape) const { return encoded(shape, Encoding::of((*this)[0])); }
  bool has_encoding() const { return encoding_.has_value(); }

 private:
  std::span<const TensorInfo* const> inputs_;
  const std::optional<Encoding>& encoding_;
};

void check_rank(const TensorInfo& info, int rank);
void check_axis(const TensorInfo& info, int axis);
void check_axes(const TensorInfo& info, Axes axes);
void check_permutation(const Shape& axes, const Shape& input);
void check_shape(const TensorInfo& info, const Shape& shape);
void check_broadcasts(const TensorInfo& info, const Shape& target);
/// `allowed` says whether the operator takes the type of `info`.
void check_type(const TensorInfo& info, bool allowed);
void check_same_type(const TensorInfo& a, const TensorInfo& b);
void check_same_encoding(const TensorInfo& a, const TensorInfo& b);
void check_not_quantized(const TensorInfo& info);
void check_not_per_channel(const TensorInfo& info);
/// Every zero point is a value of the type.
void check_zero_points(const TensorInfo& info);
/// Quantised per tensor, with a positive scale.
void check_quantized(const TensorInfo& info);
/// The same, in int8, uint8 or int16: what integer arithmetic takes.
void check_activation(const TensorInfo& info);
/// A rescale by `real_unit / scale of result` has a finite float32 multiplier.
void check_multiplier(double real_unit, const TensorInfo& result);
/// Ordered, and for an integer type whole numbers that leave some value of it.
void check_bounds(const Bounds& bounds, DataType type);

/// Every operand is of one float type.
void check_floats(const Inputs& in);
void check_all_float32(const Inputs& in);
/// The result of arithmetic on a quantised first input, which has the same type.
TensorInfo requantized(const Inputs& in, const Shape& shape);

}  // namespace ulna::op
