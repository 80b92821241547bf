#include <array>
#include <cmath>

#include "backends/tosa/lowering/lowerings.hpp"
#include "base/fail.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/shapes.hpp"
#include "ops/support/portable_math.hpp"

namespace ulna::tosa {
namespace {

int64_t count_along(const Shape& shape, Axes axes) {
  return shape.elements() / reduced_shape(shape, axes).elements();
}

Operand float_mean(Emitter& e, const Operand& x, Axes axes) {
  return e.binary(Code::mul, e.reduce(Code::reduce_sum, x, axes),
                  1 / static_cast<double>(count_along(x.shape, axes)));
}

Operand quantized_sum(const Site& site, Axes axes, ReduceKind kind) {
  constexpr int64_t largest_image = 4096;
  site.check_rounding();
  const Operand x = site.input();
  const int64_t count = count_along(x.shape, axes);
  const int64_t most = x.type == Type::int8 ? INT32_MAX / 512 : INT32_MAX / 65536;
  check_supported(count <= most, "can't sum more than {} values of {}", most, site.info().type);
  // Global average pooling is a convolution, which needs no int32 copy of its input.
  const bool pools =
      x.type == Type::int8 && x.rank() == 4 && axes == Axes::range(1, 3) && count <= largest_image;
  const Operand sums =
      pools ? sum_windows(site.e, x, Window::dense({x.shape[1], x.shape[2]}), site.zero_point())
            : site.e.reduce(Code::reduce_sum, site.widen(0, 1), axes);
  if (site.exact) {
    return site.narrow(
        sums, fixed_point::Reduction::of(kind, count, site.info(), site.result()).multiplier);
  }
  return site.narrow(sums, site.scale() / site.result_scale() /
                               static_cast<double>(kind == ReduceKind::mean ? count : 1));
}

/// The logarithm of the sum of `weights`, which are 1 wherever `exponents` are 0. One such 1 is
/// kept out of the sum, since a small remainder would be lost beside it.
Operand log_of_sum(Emitter& e, const Operand& exponents, const Operand& weights, int axis) {
  const Operand zero = Emitter::scalar(weights, 0);
  const Operand largest = e.binary(Code::equal, exponents, zero);
  const auto total = [&](const Operand& x) {
    return e.reduce(Code::reduce_sum, x, Axes::only(axis));
  };
  const Operand ties = total(e.select(largest, weights, zero));
  const Operand excess =
      e.binary(Code::add, total(e.select(largest, zero, weights)), e.binary(Code::sub, ties, 1));
  const Operand sum = e.binary(Code::add, excess, 1);
  const Operand lost = e.binary(Code::sub, excess, e.binary(Code::sub, sum, 1));
  return e.binary(Code::add, e.unary(Code::log, sum),
                  e.binary(Code::mul, lost, e.unary(Code::reciprocal, sum)));
}

// A table for int16 has an entry for every 128th input, and gives 7 more bits than it holds.
constexpr int table_entries = 513;
constexpr int table_extra_bits = 7;
/// The softmax's tables hold 1 as this many bits.
constexpr int unit_bits = 14;

Operand interpolate(Emitter& e, const Operand& x, FunctionRef<int64_t(int)> entry_at) {
  std::array<int64_t, table_entries> entries{};
  for (int i = 0; i < table_entries; ++i) entries[i] = entry_at(i);
  return e.add(Code::table, {x, Emitter::integers(Type::int16, {table_entries}, entries)},
               Type::int32, x.shape);
}

/// `exp(step * distance)` as two digits of `unit_bits`, because many small weights add up.
struct Exponentials {
  Operand high;
  Operand low;

  Exponentials(const Site& site, int axis, double step) {
    Emitter& e = site.e;
    const Operand x = site.input();
    const Operand greatest = e.cast(e.reduce(Code::reduce_max, x, Axes::only(axis)), Type::int32);
    const Operand distances = e.binary(Code::sub, e.cast(x, Type::int32), greatest);
    const Multiplier spacing = fixed_point::quantize_multiplier(1 << table_extra_bits);
    const Operand places = site.rescale(distances, {&spacing, 1}, 0, Type::int16, 0);
    const auto weight = [&](int entry) {
      const int distance = std::min(entry - table_entries / 2, 0);
      return std::llround(std::ldexp(portable::exp(step * distance), 2 * unit_bits));
    };
    high = interpolate(e, places, [&](int i) -> int64_t { return weight(i) >> unit_bits; });
    low = interpolate(e, places, [&](int i) -> int64_t { return weight(i) % (1 << unit_bits); });
  }
};

Operand quantized_softmax(const op::Softmax& op, const Site& site) {
  constexpr int64_t longest = 65536;
  constexpr double finest = 0x1p-11;
  Emitter& e = site.e;
  site.check_rounding(false);
  check_supported(!op.log, "has no form of a quantised log softmax");
  check_supported(is_8_bit(site.info().type) && site.result_scale() >= finest,
                  "has no form of a 16-bit softmax that is within one step");
  check_supported(site.info().shape[op.axis] <= longest,
                  "takes a quantised softmax of at most {} values", longest);

  const Exponentials weights(site, op.axis, op.beta * site.scale());
  const auto shifted = [&](const Operand& x, int bits) {
    return e.binary(Code::arithmetic_right_shift, x, bits);
  };
  const auto total = [&](const Operand& x) {
    return e.reduce(Code::reduce_sum, shifted(x, table_extra_bits), Axes::only(op.axis));
  };
  const Operand carried = shifted(total(weights.low), unit_bits);
  const Operand sum = e.binary(Code::add, total(weights.high), carried);

  // The sum is a mantissa from 1 to 2, whose reciprocal is in a table, times a power of two.
  const Operand zeros = e.unary(Code::clz, sum);
  const Operand mantissa = e.binary(Code::logical_left_shift, sum, e.binary(Code::sub, zeros, 1));
  const Operand exponent = e.binary(Code::sub, Emitter::scalar(sum, 31 - unit_bits), zeros);
  const Operand place =
      e.cast(e.binary(Code::sub, shifted(mantissa, 30 - 16), 1.5 * 0x1p16), Type::int16);
  const Operand reciprocal = interpolate(e, place, [](int i) -> int64_t {
    return std::llround(std::ldexp(1 / (1 + i / (table_entries - 1.0)), unit_bits));
  });
  const Operand scaled = e.multiply(weights.high, reciprocal, 2 * table_extra_bits);
  return site.narrow(e.binary(Code::arithmetic_right_shift, scaled, exponent),
                     std::ldexp(1 / site.result_scale(), -2 * unit_bits));
}

}  // namespace

Operand float_softmax(Emitter& e, Operand x, int axis, double beta, bool log) {
  if (beta != 1) x = e.binary(Code::mul, x, beta);
  const Operand below = e.binary(Code::sub, x, e.reduce(Code::reduce_max, x, Axes::only(axis)));
  const Operand weights = e.unary(Code::exp, below);
  if (log) return e.binary(Code::sub, below, log_of_sum(e, below, weights, axis));
  const Operand sums = e.reduce(Code::reduce_sum, weights, Axes::only(axis));
  return e.binary(Code::mul, weights, e.unary(Code::reciprocal, sums));
}

Operand emit(const op::Reduce& op, const Site& site) {
  Emitter& e = site.e;
  const Operand x = site.input();
  const auto reduce = [&](Code code) { return e.reduce(code, x, op.axes); };
  const bool logical = x.type == Type::boolean;
  if (op.kind == ReduceKind::minimum) return reduce(logical ? Code::reduce_all : Code::reduce_min);
  if (op.kind == ReduceKind::maximum) return reduce(logical ? Code::reduce_any : Code::reduce_max);
  if (op.kind == ReduceKind::product) return reduce(Code::reduce_product);
  if (site.info().quantization) return quantized_sum(site, op.axes, op.kind);
  if (op.kind == ReduceKind::sum) return reduce(Code::reduce_sum);
  check_supported(is_float(site.info().type), "has no mean of plain integers");
  return float_mean(e, x, op.axes);
}

Operand emit(const op::Softmax& op, const Site& site) {
  if (site.info().quantization) return quantized_softmax(op, site);
  return float_softmax(site.e, site.input(), op.axis, op.beta, op.log);
}

Operand emit(const op::Normalize& op, const Site& site) {
  Emitter& e = site.e;
  Operand x = site.input();
  if (op.centered) x = e.binary(Code::sub, x, float_mean(e, x, op.axes));
  const Operand variance = float_mean(e, e.binary(Code::mul, x, x), op.axes);
  x = e.binary(Code::mul, x, e.unary(Code::rsqrt, e.binary(Code::add, variance, op.epsilon)));
  if (site.node.input_count() > 1) x = e.binary(Code::mul, x, site.input(1));
  return site.node.input_count() > 2 ? e.binary(Code::add, x, site.input(2)) : x;
}

Operand emit(const op::TopK& op, const Site& site) {
  check_supported(op.count == 1 && op.greatest, "can find only the one greatest value");
  return site.e.reduce(Code::reduce_max, site.input(), Axes::only(op.axis));
}

Operand top_index(const op::TopK& op, const Site& site) {
  Shape shape = site.info().shape;
  shape.erase(op.axis);
  const Operand index = site.e.add(Code::argmax, {site.input()}, Type::int32, shape,
                                   {.axis = op.axis, .nan_mode = NanMode::propagate});
  return site.e.reshape(index, site.result().shape);
}

}  // namespace ulna::tosa
