#include <bit>
#include <cmath>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/common/movement.hpp"
#include "formats/tosa/operators/operators.hpp"

namespace ulna::tosa {
namespace {

ValueId is_number(Builder& b, ValueId x) {
  return b.binary(BinaryKind::equal, x, x);
}

ValueId replace_nan(Builder& b, ValueId x, ValueId replacement) {
  return b.select(is_number(b, x), x, replacement);
}

/// The result for each of the 65,536 inputs, from a table with an entry for every 128th.
Constant interpolated(const Constant& table) {
  constexpr int entries = 65536;
  constexpr int spacing = 128;
  const auto fill = [table](const Context& context, std::span<std::byte> memory) {
    const Buffer source = table.get(context);
    auto* results = reinterpret_cast<int32_t*>(memory.data());
    for (int i = 0; i < entries; ++i) {
      const int16_t* below = source.as<int16_t>() + i / spacing;
      results[i] = below[0] * spacing + (below[1] - below[0]) * (i % spacing);
    }
  };
  return Constant::derived(table.key().with("interpolated"), entries * sizeof(int32_t), fill);
}

/// The value to shift, and a count that is less than its width.
std::pair<ValueId, ValueId> shift_operands(const Call& call) {
  const auto [x, count] = call.pair();
  const Range widths{0, 8 * static_cast<int64_t>(size_of(call.type())) - 1};
  return {x, within(call.b, count, widths, "shift", call.type())};
}

/// The first input, which must have a negative if it is int32.
ValueId negatable_input(const Call& call) {
  if (call.type() != DataType::int32) return call.input(0);
  return within(call.b, call.input(0), {-INT32_MAX, INT32_MAX}, "input", DataType::int32);
}

}  // namespace

ValueId choose_among_numbers(Builder& b, ValueId x, bool greatest,
                             FunctionRef<ValueId(ValueId)> choose) {
  const ValueId worst = b.scalar_like(x, greatest ? -HUGE_VAL : HUGE_VAL);
  const ValueId zero = b.scalar_like(x, 0);
  const ValueId best = choose(replace_nan(b, x, worst));
  const ValueId found =
      b.binary(BinaryKind::equal, choose(b.select(is_number(b, x), zero, worst)), zero);
  return b.select(found, best, b.scalar_like(x, NAN));
}

ValueId lower_clamp(const Call& call) {
  Builder& b = call.b;
  const Bounds& bounds = call.attributes().bounds;
  check_model(bounds.min <= bounds.max, "can't clamp to the range from {} to {}", bounds.min,
              bounds.max);
  const ValueId x = call.stored(0, call.type());
  return b.clamp(call.ignores_nan() ? replace_nan(b, x, b.scalar_like(x, bounds.min)) : x, bounds);
}

ValueId lower_arithmetic_shift(const Call& call) {
  Builder& b = call.b;
  const auto [x, count] = shift_operands(call);
  const ValueId shifted = b.binary(BinaryKind::shift_right, x, count);
  if (!call.attributes().round) return shifted;
  // The last bit to be shifted out, of which there is none for a count of 0.
  const ValueId last =
      b.binary(BinaryKind::shift_right, x, b.binary(BinaryKind::subtract, count, 1));
  const ValueId mask = b.binary(BinaryKind::minimum, count, 1);
  return b.binary(BinaryKind::add, shifted, b.binary(BinaryKind::bitwise_and, last, mask));
}

ValueId lower_left_shift(const Call& call) {
  const auto [x, count] = shift_operands(call);
  return call.b.binary(BinaryKind::shift_left, x, count);
}

ValueId lower_logical_shift(const Call& call) {
  Builder& b = call.b;
  const auto [x, count] = shift_operands(call);
  const Encoding bits{unsigned_type(call.type())};
  return b.binary(BinaryKind::shift_right, reinterpret(b, x, bits), reinterpret(b, count, bits));
}

ValueId lower_arithmetic(const Call& call, BinaryKind kind) {
  const auto [x, y] = call.pair();
  return is_float(call.type()) ? call.b.binary(kind, x, y) : without_overflow(call.b, kind, x, y);
}

ValueId lower_abs(const Call& call) {
  return call.b.unary(UnaryKind::abs, negatable_input(call));
}

ValueId lower_extremum(const Call& call) {
  Builder& b = call.b;
  const BinaryKind kind = call.op.code == Code::maximum ? BinaryKind::maximum : BinaryKind::minimum;
  const auto [x, y] = call.pair();
  if (!call.ignores_nan()) return b.binary(kind, x, y);
  return b.binary(kind, replace_nan(b, x, y), replace_nan(b, y, x));
}

ValueId lower_multiply(const Call& call) {
  Builder& b = call.b;
  const auto [x, y] = call.pair();
  const int64_t shift = call.integers(2, 1).front();
  const int64_t most = call.type() == DataType::int32 ? 63 : 0;
  check_model(shift >= 0 && shift <= most, "a product of {} can't be shifted by {}", call.type(),
              shift);
  const DataType type = shift == 0 ? call.result_type() : DataType::int64;
  const ValueId product = b.binary(BinaryKind::multiply, b.cast(x, type), b.cast(y, type));
  if (shift == 0) return product;
  return map_integers(b, "rounding_shift", product, DataType::int32, [shift](auto values, int64_t) {
    for (int64_t& value : values) {
      value = ((value >> (shift - 1)) + 1) >> 1;
      check_within(value, int32_range, "result");
    }
  });
}

ValueId lower_table(const Call& call) {
  const bool bytes = call.type() == DataType::int8;
  const Declaration& table = call.operand(1);
  const Shape wanted{bytes ? 256 : 513};
  check_model(table.shape == wanted, "its table has shape {}, and should have {}", table.shape,
              wanted);
  const ValueId entries =
      bytes ? call.b.constant(table.info(), table.data)
            : call.b.constant({DataType::int32, {65536}}, interpolated(table.data));
  return call.b.add(op::Lookup{}, {call.stored(0, call.type()), entries});
}

ValueId lower_leading_zeros(const Call& call) {
  return map_integers(call.b, "leading_zeros", call.input(0), DataType::int32,
                      [](auto values, int64_t) {
                        for (int64_t& value : values)
                          value = std::countl_zero(static_cast<uint32_t>(value));
                      });
}

ValueId lower_negate(const Call& call) {
  Builder& b = call.b;
  const int32_t zero_points = call.zero_point(1) + call.zero_point(2);
  const DataType type = call.type();
  if (is_float(type) || type == DataType::int32) {
    return b.unary(UnaryKind::negate, negatable_input(call));
  }
  const ValueId x = b.cast(call.input(0), DataType::int32);
  const ValueId negated = b.binary(BinaryKind::subtract, b.scalar_like(x, zero_points), x);
  return b.cast(b.clamp(negated, {lowest_value(type), highest_value(type)}), type);
}

ValueId lower_select(const Call& call) {
  const auto [condition, chosen] = call.pair();
  return call.b.select(condition, chosen, call.input(2, call.b.rank(chosen)));
}

ValueId lower_cast(const Call& call) {
  Builder& b = call.b;
  ValueId x = call.input(0);
  if (is_float(call.type()) && is_integer(call.result_type())) {
    x = b.unary(UnaryKind::round, b.cast(x, DataType::float32));
  }
  return b.cast(x, call.result_type());
}

ValueId lower_argmax(const Call& call) {
  Builder& b = call.b;
  const int axis = call.axis();
  ValueId x = call.input(0);
  if (call.ignores_nan()) {
    const ValueId best = lower_reduction(call, ReduceKind::maximum);
    x = b.cast(b.binary(BinaryKind::equal, x, best), DataType::int8);
  }
  const ValueId index = b.add_all(op::TopK{.axis = axis}, {x})[1];
  return lower::squeeze(b, b.cast(index, DataType::int32), axis);
}

ValueId lower_reduction(const Call& call, ReduceKind kind) {
  const op::Reduce reduce{kind, Axes::only(call.axis())};
  const auto apply = [&](ValueId x) { return call.b.add(reduce, {x}); };
  const bool greatest = kind == ReduceKind::maximum;
  if ((greatest || kind == ReduceKind::minimum) && call.ignores_nan()) {
    return choose_among_numbers(call.b, call.input(0), greatest, apply);
  }
  const ValueId x = call.input(0);
  if (kind != ReduceKind::sum || is_float(call.type())) return apply(x);
  const Range terms = range_of(call.b, x);
  const int64_t count = std::max<int64_t>(call.b.shape(x)[call.axis()], 1);
  if (Range{INT32_MIN / count, INT32_MAX / count}.contains(terms)) return apply(x);
  return within(call.b, apply(call.b.cast(x, DataType::int64)), int32_range, "sum",
                DataType::int32);
}

}  // namespace ulna::tosa
