#include "formats/common/indices.hpp"

#include <cmath>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"

namespace ulna::lower {
namespace {

int64_t integer_steps(int64_t start, int64_t limit, int64_t delta) {
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  // Unsigned, because the distance between two int64 values may not fit in one.
  const uint64_t forwards = static_cast<uint64_t>(limit) - static_cast<uint64_t>(start);
  const auto step = static_cast<uint64_t>(delta);
  const uint64_t count = delta > 0 ? (forwards - 1) / step + 1 : (-forwards - 1) / -step + 1;
  check_model(count <= INT64_MAX, "the range from {} to {} is too long", start, limit);
  return static_cast<int64_t>(count);
}

/// No tensor has so many elements.
constexpr double longest_range = 0x1p62;

void check_range(Term start, Term limit, Term delta) {
  check_model(limit.type() == start.type() && delta.type() == start.type(),
              "a range's start, limit and step must have one type, but are {}, {} and {}",
              start.type(), limit.type(), delta.type());
  check_model(delta.number() != 0, "a range's step can't be 0");
}

}  // namespace

Term iota(Builder& b, DataType type, Extent count) {
  if (count.moves()) return Term(b, b.range(0, count)).cast(type);
  // Folding the cast would first make the numbers in int64, which takes several times the memory.
  check_model(count >= 0, "an axis can't have {} elements", count);
  const TensorInfo info{type, {count}};
  const auto fill = [type](const Context& /*context*/, std::span<std::byte> memory) {
    for (int64_t i = 0; i * size_of(type) < memory.size(); ++i) {
      store_elements(type, std::span<const int64_t>(&i, 1), &memory[i * size_of(type)]);
    }
  };
  return {b, b.constant(info, Constant::derived(Key{}.with("iota", info), info.bytes(), fill))};
}

Term forbid_negative(Term indices) {
  indices = indices.relabel({});
  return (indices < 0).select(indices.scalar(lowest_value(indices.type())), indices);
}

Term range_length(Term start, Term limit, Term delta) {
  check_range(start, limit, delta);
  // In the operands' own precision: 0.3 / 0.1 is 3 in float32, and a little more in float64.
  const Term steps = ((limit - start) / delta).apply(UnaryKind::ceil);
  return (steps < longest_range).select(steps, steps.scalar(longest_range)).cast(DataType::int64);
}

Term real_range(Term start, Extent length, Term delta) {
  check_model(length < static_cast<int64_t>(longest_range),
              "a range's length must be a finite number");
  return iota(start.builder(), start.type(), std::max<Extent>(length, 0)) * delta + start;
}

Term range(Term start, Term limit, Term delta) {
  start = start.reshape({});
  limit = limit.reshape({});
  delta = delta.reshape({});
  const DataType type = start.type();
  if (is_float(type))
    return real_range(start, range_length(start, limit, delta).read_extents()[0], delta);
  check_range(start, limit, delta);
  if (!start.is_constant() || !limit.is_constant()) {
    const int64_t step = delta.read_integers()[0];
    const Extent first = start.read_extents()[0];
    const Extent distance = (limit.read_extents()[0] - first) * (step > 0 ? 1 : -1);
    const Extent count =
        distance > 0 ? ceil_div(distance, step > 0 ? Extent(step) : -Extent(step)) : Extent(0);
    if (step == 1) return start.with(start.builder().range(first, count)).cast(type);
    return iota(start.builder(), type, count) * delta + start;
  }
  const int64_t count =
      integer_steps(start.read_integers()[0], limit.read_integers()[0], delta.read_integers()[0]);
  return iota(start.builder(), type, count) * delta + start;
}

Term one_hot(Term indices, Extent depth, int64_t axis, Term on, Term off) {
  const int rank = indices.rank() + 1;
  const int place = checked_axis(axis, rank);
  const bool is_narrow = indices.type() == DataType::int32 && depth <= INT32_MAX;
  const DataType type = is_narrow ? DataType::int32 : DataType::int64;
  const Term classes = iota(indices.builder(), type, depth).along(place, rank);
  indices = indices.cast(type).unsqueeze(place);
  return indices.equals(classes).select(on.reshape({}), off.reshape({}));
}

Term arg_extremum(Term x, int64_t axis, const ArgExtremum& options) {
  const int place = x.axis(axis);
  if (options.last) x = x.reverse(place);
  Term position = x.relabel({}).apply_all(op::TopK{place, 1, options.greatest})[1];
  if (options.last) position = position.scalar_of(x.extent(place) - 1) - position;
  return options.keep_axis ? position : position.squeeze(place);
}

PaddedList find_nonzero(Term x) {
  const Term mask = x.relabel({}).cast(DataType::boolean).flatten();
  const std::vector<Term> found = mask.apply_all(op::FindTrue{});
  return {found[0], found[1]};
}

Term coordinates_of(Term places, const Extents& shape, int axis) {
  places = places.unsqueeze(axis);
  if (shape.rank() == 0) return places.slice(axis, 0, 0);
  std::vector<Term> coordinates(shape.rank());
  for (int last = shape.rank() - 1; last > 0; --last) {
    // An empty tensor has no places to divide.
    const Term extent = places.scalar_of(std::max<Extent>(shape[last], 1));
    const Term rest = shape[last] == 1 ? places : places / extent;
    coordinates[last] = places - rest * extent;
    places = rest;
  }
  coordinates[0] = places;
  return concat(coordinates, axis);
}

}  // namespace ulna::lower
