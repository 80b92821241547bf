#include <cmath>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/tosa/operators/operators.hpp"

namespace ulna::tosa {
namespace {

Term replace_nan(Term x, Term replacement) {
  return x.equals(x).select(x, replacement);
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
std::pair<Term, Term> shift_operands(const TosaNode& node) {
  const auto [x, count] = node.pair();
  const Range widths{0, 8 * static_cast<int64_t>(size_of(node.type())) - 1};
  return {x, within(count, widths, Role::shift, node.type())};
}

/// The first input, which must have a negative if it is int32.
Term negatable_input(const TosaNode& node) {
  if (node.type() != DataType::int32) return node.input(0);
  return within(node.input(0), {-INT32_MAX, INT32_MAX}, Role::input, DataType::int32);
}

}  // namespace

Term choose_among_numbers(Term x, bool greatest, FunctionRef<Term(Term)> choose) {
  const Term worst = x.scalar(greatest ? -HUGE_VAL : HUGE_VAL);
  const Term zero = x.scalar(0);
  const Term best = choose(replace_nan(x, worst));
  const Term found = choose(x.equals(x).select(zero, worst)).equals(zero);
  return found.select(best, x.scalar(NAN));
}

Term lower_clamp(const TosaNode& node) {
  const Bounds& bounds = node.attributes().bounds;
  check_model(bounds.min <= bounds.max, "can't clamp to the range from {} to {}", bounds.min,
              bounds.max);
  const Term x = node.stored(0, node.type());
  return (node.ignores_nan() ? replace_nan(x, x.scalar(bounds.min)) : x).clamp(bounds);
}

Term lower_arithmetic_shift(const TosaNode& node) {
  const auto [x, count] = shift_operands(node);
  const Term shifted = x >> count;
  if (!node.attributes().round) return shifted;
  // The last bit to be shifted out, of which there is none for a count of 0.
  const Term last = x >> (count - 1);
  const Term mask = count.apply(BinaryKind::minimum, 1);
  return shifted + (last & mask);
}

Term lower_left_shift(const TosaNode& node) {
  const auto [x, count] = shift_operands(node);
  return x.apply(BinaryKind::shift_left, count);
}

Term lower_logical_shift(const TosaNode& node) {
  const auto [x, count] = shift_operands(node);
  const Encoding bits{unsigned_type(node.type())};
  return x.reinterpret(bits) >> count.reinterpret(bits);
}

Term lower_arithmetic(const TosaNode& node, BinaryKind kind) {
  const auto [x, y] = node.pair();
  return is_float(node.type()) ? x.apply(kind, y) : without_overflow(kind, x, y);
}

Term lower_abs(const TosaNode& node) {
  return negatable_input(node).apply(UnaryKind::abs);
}

Term lower_extremum(const TosaNode& node) {
  const BinaryKind kind = node.op.code == Code::maximum ? BinaryKind::maximum : BinaryKind::minimum;
  const auto [x, y] = node.pair();
  if (!node.ignores_nan()) return x.apply(kind, y);
  return replace_nan(x, y).apply(kind, replace_nan(y, x));
}

Term lower_multiply(const TosaNode& node) {
  const auto [x, y] = node.pair();
  const int64_t shift = node.integers(2, 1).front();
  const int64_t most = node.type() == DataType::int32 ? 63 : 0;
  check_model(shift >= 0 && shift <= most, "a product of {} can't be shifted by {}", node.type(),
              shift);
  const DataType type = shift == 0 ? node.result_type() : DataType::int64;
  const Term product = x.cast(type) * y.cast(type);
  if (shift == 0) return product;
  const Term row =
      x.integers({DataType::int64, {1, 4}}, std::array{int64_t{1}, shift, INT64_MIN, INT64_MAX});
  return within(product.apply(op::StatedRescale{}, {row}), int32_range, Role::result,
                DataType::int32);
}

Term lower_table(const TosaNode& node) {
  const bool bytes = node.type() == DataType::int8;
  const Declaration& table = node.operand(1);
  const Shape wanted{bytes ? 256 : 513};
  check_model(table.shape == wanted, "its table has shape {}, and should have {}", table.shape,
              wanted);
  const Term x = node.stored(0, node.type());
  const Term entries = bytes ? x.constant(table.info(), table.data)
                             : x.constant({DataType::int32, {65536}}, interpolated(table.data));
  return x.apply(op::Lookup{}, {entries});
}

Term lower_leading_zeros(const TosaNode& node) {
  return node.input(0).apply(op::LeadingZeros{});
}

Term lower_negate(const TosaNode& node) {
  const int32_t zero_points = node.zero_point(1) + node.zero_point(2);
  const DataType type = node.type();
  if (is_float(type) || type == DataType::int32) {
    return negatable_input(node).apply(UnaryKind::negate);
  }
  const Term negated = zero_points - node.input(0).cast(DataType::int32);
  return negated.clamp({lowest_value(type), highest_value(type)}).cast(type);
}

Term lower_select(const TosaNode& node) {
  const auto [condition, chosen] = node.pair();
  return condition.select(chosen, node.input(2, chosen.rank()));
}

Term lower_cast(const TosaNode& node) {
  Term x = node.input(0);
  if (is_float(node.type()) && is_integer(node.result_type())) {
    x = x.cast(DataType::float32).apply(UnaryKind::round);
  }
  return x.cast(node.result_type());
}

Term lower_argmax(const TosaNode& node) {
  const int axis = node.axis();
  Term x = node.input(0);
  if (node.ignores_nan()) {
    const Term best = lower_reduction(node, ReduceKind::maximum);
    x = x.equals(best).cast(DataType::int8);
  }
  const Term index = x.apply_all(op::TopK{.axis = axis})[1];
  return index.cast(DataType::int32).squeeze(axis);
}

Term lower_reduction(const TosaNode& node, ReduceKind kind) {
  const op::Reduce reduce{kind, Axes::only(node.axis())};
  const auto apply = [&](Term x) { return x.apply(reduce); };
  const bool greatest = kind == ReduceKind::maximum;
  if ((greatest || kind == ReduceKind::minimum) && node.ignores_nan()) {
    return choose_among_numbers(node.input(0), greatest, apply);
  }
  const Term x = node.input(0);
  if (kind != ReduceKind::sum || is_float(node.type())) return apply(x);
  const Range terms = range_of(x);
  const int64_t count = std::max<int64_t>(x.extent(node.axis()), 1);
  if (Range{INT32_MIN / count, INT32_MAX / count}.contains(terms)) return apply(x);
  return within(apply(x.cast(DataType::int64)), int32_range, Role::sum, DataType::int32);
}

}  // namespace ulna::tosa
