#include "formats/tosa/operators/ranges.hpp"

#include <algorithm>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/tosa/operators/operators.hpp"

namespace ulna::tosa {
namespace {

Range range_of_type(DataType type) {
  if (size_of(type) > 4) return {INT64_MIN, INT64_MAX};
  return {static_cast<int64_t>(lowest_value(type)), static_cast<int64_t>(highest_value(type))};
}

}  // namespace

Range range_of(const Builder& b, ValueId x) {
  const Range any = range_of_type(b.type(x));
  if (b.is_constant(x) && b.shape(x).elements() > 0) {
    const auto [least, most] = std::ranges::minmax(b.read_integers(x));
    return {least, most};
  }
  const Node* node = b.producer(x);
  if (node && node->as<op::Lookup>()) return range_of(b, node->inputs[1]);
  if (!node || !node->as<op::Cast>() || is_float(b.type(node->inputs[0]))) return any;
  const Range source = range_of_type(b.type(node->inputs[0]));
  return any.contains(source) ? source : any;
}

Range range_of(BinaryKind kind, const Range& x, const Range& y) {
  if (kind == BinaryKind::add) return {x.least + y.least, x.most + y.most};
  if (kind == BinaryKind::subtract) return {x.least - y.most, x.most - y.least};
  const auto [least, most] =
      std::minmax({x.least * y.least, x.least * y.most, x.most * y.least, x.most * y.most});
  // A product keeps its low 32 bits.
  return int32_range.contains(Range{least, most}) ? Range{least, most} : int32_range;
}

void check_within(int64_t value, const Range& allowed, std::string_view role) {
  check_argument(allowed.contains(value), "its {} is {}, and TOSA requires it to be from {} to {}",
                 role, value, allowed.least, allowed.most);
}

ValueId within(Builder& b, ValueId x, const Range& allowed, std::string_view role, DataType type) {
  if (allowed.contains(range_of(b, x))) return b.cast(x, type);
  return map_integers(b, "check_range", x, type, [allowed, role](auto values, int64_t) {
    for (const int64_t value : values) check_within(value, allowed, role);
  });
}

ValueId without_overflow(Builder& b, BinaryKind kind, ValueId x, ValueId y) {
  const Range left = range_of(b, x);
  const Range right = range_of(b, y);
  const bool fits = kind == BinaryKind::divide ? !left.contains(INT32_MIN) || !right.contains(-1)
                                               : int32_range.contains(range_of(kind, left, right));
  if (fits) return b.binary(kind, x, y);
  const ValueId wide = b.cast(x, DataType::int64);
  const ValueId result = b.binary(kind, wide, b.cast(y, DataType::int64));
  return within(b, result, int32_range, "result", DataType::int32);
}

}  // namespace ulna::tosa
