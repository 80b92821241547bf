#include "formats/common/indices.hpp"

#include <cmath>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "formats/common/movement.hpp"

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

int64_t real_steps(Builder& b, ValueId start, ValueId limit, ValueId delta) {
  // In the operands' own precision: 0.3 / 0.1 is 3 in float32, and a little more in float64.
  const ValueId distance = b.binary(BinaryKind::subtract, limit, start);
  const double count = std::ceil(b.read_reals(b.binary(BinaryKind::divide, distance, delta))[0]);
  check_model(count < 0x1p62, "a range can't have {} elements", count);
  return count > 0 ? static_cast<int64_t>(count) : 0;
}

}  // namespace

ValueId iota(Builder& b, DataType type, int64_t count) {
  check_model(count >= 0, "an axis can't have {} elements", count);
  const TensorInfo info{type, {count}};
  const auto fill = [type, count](const Context& /*context*/, std::span<std::byte> memory) {
    for (int64_t i = 0; i < count; ++i) {
      store_elements(type, std::span<const int64_t>(&i, 1), &memory[i * size_of(type)]);
    }
  };
  return b.constant(info, Constant::derived(Key{}.with("iota", info), info.bytes(), fill));
}

ValueId forbid_negative(Builder& b, ValueId indices) {
  indices = b.relabel(indices, {});
  const ValueId lowest = b.scalar_like(indices, lowest_value(b.type(indices)));
  return b.select(b.binary(BinaryKind::less, indices, 0.0), lowest, indices);
}

ValueId range(Builder& b, ValueId start, ValueId limit, ValueId delta) {
  start = b.reshape(start, {});
  limit = b.reshape(limit, {});
  delta = b.reshape(delta, {});
  const DataType type = b.type(start);
  check_model(b.type(limit) == type && b.type(delta) == type,
              "a range's start, limit and step must have one type, but are {}, {} and {}", type,
              b.type(limit), b.type(delta));
  check_model(b.read_reals(delta)[0] != 0, "a range's step can't be 0");
  const int64_t count = is_float(type)
                            ? real_steps(b, start, limit, delta)
                            : integer_steps(b.read_integers(start)[0], b.read_integers(limit)[0],
                                            b.read_integers(delta)[0]);
  const ValueId offsets = b.binary(BinaryKind::multiply, iota(b, type, count), delta);
  return b.binary(BinaryKind::add, offsets, start);
}

ValueId one_hot(Builder& b, ValueId indices, int64_t depth, int64_t axis, ValueId on, ValueId off) {
  const int rank = b.rank(indices) + 1;
  const int place = checked_axis(axis, rank);
  const ValueId classes =
      b.reshape(iota(b, DataType::int64, depth), along_axis(rank, place, depth));
  indices = unsqueeze(b, b.cast(indices, DataType::int64), place);
  return b.select(b.binary(BinaryKind::equal, indices, classes), b.reshape(on, {}),
                  b.reshape(off, {}));
}

ValueId arg_extremum(Builder& b, ValueId x, int64_t axis, const ArgExtremum& options) {
  const int place = checked_axis(axis, b.rank(x));
  const int64_t extent = b.shape(x)[place];
  if (options.last) x = reverse(b, x, place);
  ValueId position = b.add_all(op::TopK{place, 1, options.greatest}, {b.relabel(x, {})})[1];
  if (options.last) {
    const ValueId end = b.scalar_like(position, static_cast<double>(extent - 1));
    position = b.binary(BinaryKind::subtract, end, position);
  }
  return options.keep_axis ? position : squeeze(b, position, place);
}

PaddedRows nonzero_coordinates(Builder& b, ValueId x) {
  const Shape shape = b.shape(x);
  const int64_t elements = shape.elements();
  const ValueId mask = b.reshape(b.cast(b.relabel(x, {}), DataType::boolean), {elements});
  const ValueIds found = b.add_all(op::FindTrue{}, {mask});
  const ValueId flat = b.reshape(found[0], {elements, 1});
  if (shape.rank() == 1) return {flat, found[1]};

  const auto row = [&](const Shape& values) {
    return b.integers({DataType::int64, {values.rank()}}, std::span(values.begin(), values.end()));
  };
  const ValueId scaled = b.binary(BinaryKind::divide, flat, row(dense_strides(shape)));
  return {b.binary(BinaryKind::remainder, scaled, row(shape)), found[1]};
}

}  // namespace ulna::lower
