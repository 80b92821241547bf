#pragma once

#include <optional>
#include <span>

#include <ulna/backend/ops/attributes.hpp>

#include "ops/op.hpp"

// What shape rules are written with. Each check throws `invalid_model` or `unsupported`.

namespace ulna::op {

/// What a rule is given.
class Inputs {
 public:
  Inputs(const Op& op, std::span<const ValueInfo* const> inputs,
         const std::optional<Encoding>& encoding)
      : op_(op), inputs_(inputs), encoding_(encoding) {}

  void expect(size_t count) const { expect(count, count); }
  void expect(size_t least, size_t most) const;
  size_t size() const { return inputs_.size(); }
  const ValueInfo& operator[](size_t index) const { return *inputs_[index]; }

  /// A result in the encoding that the caller asked for, or else in `usual`.
  ValueInfo encoded(const Extents& shape, const Encoding& usual) const;
  /// The same, where the usual encoding is the first input's.
  ValueInfo encoded(const Extents& shape) const { return encoded(shape, (*this)[0].encoding()); }
  bool has_encoding() const { return encoding_.has_value(); }

  /// An attribute that may move. The operator's struct has only its sample.
  Extents attribute(std::string_view name, const Shape& sample) const {
    return op_.moves() ? op_.extents(name) : Extents(sample);
  }
  Extent attribute(std::string_view name, int64_t sample) const {
    return op_.moves() ? op_.extent(name) : Extent(sample);
  }

 private:
  const Op& op_;
  std::span<const ValueInfo* const> inputs_;
  const std::optional<Encoding>& encoding_;
};

void check_rank(const ValueInfo& info, int rank);
void check_axis(const ValueInfo& info, int axis);
void check_axes(const ValueInfo& info, Axes axes);
void check_permutation(const Shape& axes, const Extents& input);
void check_shape(const ValueInfo& info, const Extents& shape);
void check_broadcasts(const ValueInfo& info, const Extents& target);
/// `allowed` says whether the operator takes the type of `info`.
void check_type(const ValueInfo& info, bool allowed);
void check_same_type(const ValueInfo& a, const ValueInfo& b);
void check_same_encoding(const ValueInfo& a, const ValueInfo& b);
void check_not_quantized(const ValueInfo& info);
void check_not_per_channel(const ValueInfo& info);
/// Every zero point is a value of the type.
void check_zero_points(const ValueInfo& info);
/// Quantised per tensor, with a positive scale.
void check_quantized(const ValueInfo& info);
/// The same, in int8, uint8 or int16: what integer arithmetic takes.
void check_activation(const ValueInfo& info);
/// A rescale by `real_unit / scale of result` has a finite float32 multiplier.
void check_multiplier(double real_unit, const ValueInfo& result);
/// Ordered, and for an integer type whole numbers that leave some value of it.
void check_bounds(const Bounds& bounds, DataType type);

/// Every operand is of one float type.
void check_floats(const Inputs& in);
void check_all_float32(const Inputs& in);
/// The result of arithmetic on a quantised first input, which has the same type.
ValueInfo requantized(const Inputs& in, const Extents& shape);

}  // namespace ulna::op
