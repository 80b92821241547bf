#include "formats/tosa/operators/ranges.hpp"

#include <algorithm>

#include "base/data_type.hpp"

namespace ulna::tosa {
namespace {

Range range_of_type(DataType type) {
  if (size_of(type) > 4) return {INT64_MIN, INT64_MAX};
  return {static_cast<int64_t>(lowest_value(type)), static_cast<int64_t>(highest_value(type))};
}

}  // namespace

Range range_of(Term x) {
  const Range any = range_of_type(x.type());
  if (x.is_constant() && x.elements() > 0) {
    const auto [least, most] = std::ranges::minmax(x.read_integers());
    return {least, most};
  }
  const Node* producer = x.producer();
  if (producer && producer->as<op::Lookup>()) return range_of(x.with(producer->inputs[1]));
  if (!producer || !producer->as<op::Cast>() || is_float(x.with(producer->inputs[0]).type()))
    return any;
  const Range source = range_of_type(x.with(producer->inputs[0]).type());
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

Term checked_early(Term result) {
  return result.is_constant() ? result.constant(result.builder().read(result)) : result;
}

Term within(Term x, const Range& allowed, Role role, DataType type) {
  if (allowed.contains(range_of(x))) return x.cast(type);
  return checked_early(
      x.apply(op::CheckRange{allowed.least, allowed.most, role}, {}, Encoding{type}));
}

Term without_overflow(BinaryKind kind, Term x, Term y) {
  const Range left = range_of(x);
  const Range right = range_of(y);
  const bool fits = kind == BinaryKind::divide ? !left.contains(INT32_MIN) || !right.contains(-1)
                                               : int32_range.contains(range_of(kind, left, right));
  if (fits) return x.apply(kind, y);
  const Term result = x.cast(DataType::int64).apply(kind, y.cast(DataType::int64));
  return within(result, int32_range, Role::result, DataType::int32);
}

}  // namespace ulna::tosa
