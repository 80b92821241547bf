#include "ops/support/checks.hpp"

#include <cfloat>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "ops/shapes.hpp"

namespace ulna::op {

void Inputs::expect(size_t least, size_t most) const {
  check_model(size() >= least, "has {} inputs, but needs at least {}", size(), least);
  check_model(size() <= most, "has {} inputs, but takes at most {}", size(), most);
}

ValueInfo Inputs::encoded(const Extents& shape, const Encoding& usual) const {
  const Encoding& encoding = encoding_ ? *encoding_ : usual;
  return {encoding.type, shape, encoding.quantization};
}

void check_rank(const ValueInfo& info, int rank) {
  check_model(info.shape.rank() == rank, "{} should have {} axes", info, rank);
}

void check_axis(const ValueInfo& info, int axis) {
  check_model(axis >= 0 && axis < info.shape.rank(), "{} has no axis {}", info, axis);
}

void check_axes(const ValueInfo& info, Axes axes) {
  check_model(axes.mask >> info.shape.rank() == 0, "an axis is beyond the last one of {}", info);
}

void check_permutation(const Shape& axes, const Extents& input) {
  Axes seen;
  for (const int64_t axis : axes) {
    if (axis >= 0 && axis < input.rank()) seen.insert(static_cast<int>(axis));
  }
  check_model(axes.rank() == input.rank() && seen == Axes::range(0, input.rank()),
              "{} is not an order of the axes of {}", axes, input);
}

void check_shape(const ValueInfo& info, const Extents& shape) {
  check_model(info.shape == shape, "{} should have shape {}", info, shape);
}

void check_broadcasts(const ValueInfo& info, const Extents& target) {
  check_model(broadcast_shapes(info.shape, target) == target, "{} can't be broadcast to {}", info,
              target);
}

void check_type(const ValueInfo& info, bool allowed) {
  check_supported(allowed, "is not implemented for {}", info.type);
}

void check_same_type(const ValueInfo& a, const ValueInfo& b) {
  check_model(a.type == b.type, "{} and {} should have the same type", a, b);
}

void check_same_encoding(const ValueInfo& a, const ValueInfo& b) {
  check_same_type(a, b);
  check_model(a.quantization == b.quantization, "{} and {} should have the same quantisation", a,
              b);
}

void check_not_quantized(const ValueInfo& info) {
  check_supported(!info.quantization, "is not implemented for quantised {}", info.type);
}

void check_not_per_channel(const ValueInfo& info) {
  check_supported(!info.quantization.per_channel(),
                  "is not implemented for {} that is quantised per channel", info);
}

void check_zero_points(const ValueInfo& info) {
  const double lowest = lowest_value(info.type);
  const double highest = highest_value(info.type);
  for (const int32_t zero_point : info.quantization.zero_points()) {
    check_model(zero_point >= lowest && zero_point <= highest, "{} can't have zero point {}", info,
                zero_point);
  }
}

void check_quantized(const ValueInfo& info) {
  check_model(static_cast<bool>(info.quantization), "{} should be quantised", info);
  check_type(info, is_integer(info.type) && size_of(info.type) <= 4);
  check_not_per_channel(info);
  check_model(info.quantization.scale() > 0, "{} has scale {}, which should be positive", info,
              info.quantization.scale());
  check_zero_points(info);
}

void check_activation(const ValueInfo& info) {
  check_quantized(info);
  check_supported(is_8_bit(info.type) || info.type == DataType::int16,
                  "is not implemented for quantised {}", info.type);
}

void check_multiplier(double real_unit, const ValueInfo& result) {
  check_model(real_unit / result.quantization.scale() <= FLT_MAX,
              "the result's scale {} is too small for its inputs' scales",
              result.quantization.scale());
}

void check_bounds(const Bounds& bounds, DataType type) {
  const bool whole = std::floor(bounds.min) == bounds.min && std::floor(bounds.max) == bounds.max;
  const bool overlaps = bounds.min <= highest_value(type) && bounds.max >= lowest_value(type);
  check_model(bounds.min <= bounds.max && overlaps && (whole || is_float(type)),
              "{} can't be limited to the range from {} to {}", type, bounds.min, bounds.max);
}

void check_floats(const Inputs& in) {
  check_type(in[0], is_float(in[0].type));
  for (size_t i = 1; i < in.size(); ++i) check_same_type(in[0], in[i]);
}

void check_all_float32(const Inputs& in) {
  for (size_t i = 0; i < in.size(); ++i) check_type(in[i], in[i].type == DataType::float32);
}

ValueInfo requantized(const Inputs& in, const Extents& shape) {
  ValueInfo result = in.encoded(shape);
  check_activation(in[0]);
  check_activation(result);
  check_same_type(in[0], result);
  return result;
}

}  // namespace ulna::op
