#include <cmath>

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

/// An add, subtract or divide.
template <BinaryKind Kind>
Term lower_arithmetic(const TosaNode& node) {
  const auto [x, y] = node.pair();
  return is_float(node.type()) ? x.apply(Kind, y) : without_overflow(Kind, x, y);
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

template <ReduceKind Kind>
Term lower_reduction(const TosaNode& node) {
  const op::Reduce reduce{Kind, Axes::only(node.axis())};
  const auto apply = [&](Term x) { return x.apply(reduce); };
  const bool greatest = Kind == ReduceKind::maximum;
  if ((greatest || Kind == ReduceKind::minimum) && node.ignores_nan()) {
    return choose_among_numbers(node.input(0), greatest, apply);
  }
  const Term x = node.input(0);
  if (Kind != ReduceKind::sum || is_float(node.type())) return apply(x);
  const Range terms = range_of(x);
  const int64_t count = std::max<int64_t>(x.extent(node.axis()), 1);
  if (Range{INT32_MIN / count, INT32_MAX / count}.contains(terms)) return apply(x);
  return within(apply(x.cast(DataType::int64)), int32_range, Role::sum, DataType::int32);
}

Term lower_argmax(const TosaNode& node) {
  const int axis = node.axis();
  Term x = node.input(0);
  if (node.ignores_nan()) {
    const Term best = lower_reduction<ReduceKind::maximum>(node);
    x = x.equals(best).cast(DataType::int8);
  }
  const Term index = x.apply_all(op::TopK{.axis = axis})[1];
  return index.cast(DataType::int32).squeeze(axis);
}

template <UnaryKind Kind>
Term unary(const TosaNode& node) {
  return node.input(0).apply(Kind);
}

template <BinaryKind Kind>
Term binary(const TosaNode& node) {
  const auto [x, y] = node.pair();
  return x.apply(Kind, y);
}

template <BinaryKind Kind>
Term swapped(const TosaNode& node) {
  const auto [x, y] = node.pair();
  return y.apply(Kind, x);
}

}  // namespace

Term choose_among_numbers(Term x, bool greatest, FunctionRef<Term(Term)> choose) {
  const Term worst = x.scalar(greatest ? -HUGE_VAL : HUGE_VAL);
  const Term zero = x.scalar(0);
  const Term best = choose(replace_nan(x, worst));
  const Term found = choose(x.equals(x).select(zero, worst)).equals(zero);
  return found.select(best, x.scalar(NAN));
}

std::vector<Rule> arithmetic_rules() {
  using namespace types;
  constexpr std::string_view casts =
      "bool>int8 bool>int16 bool>int32 "
      "int8>bool int8>int16 int8>int32 int8>float16 int8>float32 "
      "int16>bool int16>int8 int16>int32 int16>float16 int16>float32 "
      "int32>bool int32>int8 int32>int16 int32>float16 int32>float32 "
      "float16>int8 float16>int16 float16>int32 float16>float32 "
      "float32>int8 float32>int16 float32>int32 float32>float16";
  return {
      {Code::argmax, "M", "int8>int32 int16>int32 float16>int32 float32>int32", lower_argmax},
      {Code::clamp, "M", activations, lower_clamp},
      {Code::erf, "M", floats, unary<UnaryKind::erf>},
      {Code::sigmoid, "M", floats, unary<UnaryKind::sigmoid>},
      {Code::tanh, "M", floats, unary<UnaryKind::tanh>},
      {Code::add, "MM", wide, lower_arithmetic<BinaryKind::add>},
      {Code::arithmetic_right_shift, "MM", integers, lower_arithmetic_shift},
      {Code::bitwise_and, "MM", integers, binary<BinaryKind::bitwise_and>},
      {Code::bitwise_or, "MM", integers, binary<BinaryKind::bitwise_or>},
      {Code::bitwise_xor, "MM", integers, binary<BinaryKind::bitwise_xor>},
      {Code::intdiv, "MM", "int32", lower_arithmetic<BinaryKind::divide>},
      {Code::logical_and, "MM", "bool", binary<BinaryKind::bitwise_and>},
      {Code::logical_left_shift, "MM", integers, lower_left_shift},
      {Code::logical_right_shift, "MM", integers, lower_logical_shift},
      {Code::logical_or, "MM", "bool", binary<BinaryKind::bitwise_or>},
      {Code::logical_xor, "MM", "bool", binary<BinaryKind::bitwise_xor>},
      {Code::maximum, "MM", wide, lower_extremum},
      {Code::minimum, "MM", wide, lower_extremum},
      {Code::mul, "MMc", "int8>int32 int16>int32 int32 float16 float32", lower_multiply},
      {Code::pow, "MM", floats, binary<BinaryKind::power>},
      {Code::sub, "MM", wide, lower_arithmetic<BinaryKind::subtract>},
      {Code::table, "Mm", "int8 int16>int32", lower_table},
      {Code::abs, "M", wide, lower_abs},
      {Code::bitwise_not, "M", integers, unary<UnaryKind::bitwise_not>},
      {Code::ceil, "M", floats, unary<UnaryKind::ceil>},
      {Code::clz, "M", "int32", lower_leading_zeros},
      {Code::cos, "M", floats, unary<UnaryKind::cos>},
      {Code::exp, "M", floats, unary<UnaryKind::exp>},
      {Code::floor, "M", floats, unary<UnaryKind::floor>},
      {Code::log, "M", floats, unary<UnaryKind::log>},
      {Code::logical_not, "M", "bool", unary<UnaryKind::bitwise_not>},
      {Code::negate, "Mmm", numbers, lower_negate},
      {Code::reciprocal, "M", floats, unary<UnaryKind::reciprocal>},
      {Code::rsqrt, "M", floats, unary<UnaryKind::rsqrt>},
      {Code::sin, "M", floats, unary<UnaryKind::sin>},
      {Code::select, "BMM", movable, lower_select},
      {Code::equal, "MM", comparable, binary<BinaryKind::equal>},
      {Code::greater, "MM", comparable, swapped<BinaryKind::less>},
      {Code::greater_equal, "MM", comparable, swapped<BinaryKind::less_equal>},
      {Code::reduce_all, "M", "bool", lower_reduction<ReduceKind::minimum>},
      {Code::reduce_any, "M", "bool", lower_reduction<ReduceKind::maximum>},
      {Code::reduce_max, "M", numbers, lower_reduction<ReduceKind::maximum>},
      {Code::reduce_min, "M", numbers, lower_reduction<ReduceKind::minimum>},
      {Code::reduce_product, "M", floats, lower_reduction<ReduceKind::product>},
      {Code::reduce_sum, "M", wide, lower_reduction<ReduceKind::sum>},
      {Code::cast, "M", casts, lower_cast},
  };
}

}  // namespace ulna::tosa
