#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/tosa/lowering/lowerings.hpp"
#include "base/enum_names.hpp"
#include "base/fail.hpp"
#include "graph/axes.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/precision.hpp"

namespace ulna::tosa {
namespace {

/// An input's stored values, in a type that TOSA does arithmetic in.
Operand computable(const Site& site, size_t index) {
  Operand x = site.input(index);
  if (x.type != Type::int8 && x.type != Type::int16) return x;
  const int excess = excess_of(site.info(index).type);
  const Operand wide = site.e.cast(x, Type::int32);
  return excess == 0 ? wide : site.e.binary(Code::add, wide, excess);
}

/// The reverse, which wraps.
Operand as_result(const Site& site, const Operand& x) {
  const int excess = excess_of(site.result().type);
  return site.e.cast(excess == 0 ? x : site.e.binary(Code::bitwise_xor, x, excess),
                     type_of(site.result().type));
}

Operand is_negative(Emitter& e, const Operand& x) {
  return e.binary(Code::greater, Emitter::scalar(x, 0), x);
}

Operand affine(Emitter& e, const Operand& x, double factor, double addend) {
  return e.binary(Code::add, e.binary(Code::mul, x, factor), addend);
}

Operand round_to_even(Emitter& e, const Operand& x) {
  // Floats this large are whole already, and might not fit an int32.
  const Operand small = e.binary(Code::greater, Emitter::scalar(x, 0x1p23), e.unary(Code::abs, x));
  const Operand safe = e.select(small, x, Emitter::scalar(x, 0));
  return e.select(small, e.cast(e.cast(safe, Type::int32), x.type), x);
}

Operand unary_function(Emitter& e, const op::Unary& op, const Operand& x) {
  using namespace std::numbers;
  const auto times = [&](const auto& factor) { return e.binary(Code::mul, x, factor); };
  switch (op.kind) {
    case UnaryKind::abs: return e.unary(Code::abs, x);
    case UnaryKind::ceil: return e.unary(Code::ceil, x);
    case UnaryKind::floor: return e.unary(Code::floor, x);
    case UnaryKind::reciprocal: return e.unary(Code::reciprocal, x);
    case UnaryKind::rsqrt: return e.unary(Code::rsqrt, x);
    case UnaryKind::exp: return e.unary(Code::exp, x);
    case UnaryKind::log: return e.unary(Code::log, x);
    case UnaryKind::erf: return e.unary(Code::erf, x);
    case UnaryKind::sin: return e.unary(Code::sin, x);
    case UnaryKind::cos: return e.unary(Code::cos, x);
    case UnaryKind::tanh: return e.unary(Code::tanh, x);
    case UnaryKind::sigmoid: return e.unary(Code::sigmoid, x);
    case UnaryKind::bitwise_not:
      return e.unary(x.type == Type::boolean ? Code::logical_not : Code::bitwise_not, x);
    case UnaryKind::negate: {
      const Operand zero = Emitter::number(x.type, 0);
      return e.add(Code::negate, {x, zero, zero}, x.type, x.shape);
    }
    case UnaryKind::round: return round_to_even(e, x);
    case UnaryKind::sqrt: return e.unary(Code::reciprocal, e.unary(Code::rsqrt, x));
    case UnaryKind::swish: return times(e.unary(Code::sigmoid, x));
    case UnaryKind::hard_swish: return times(e.clamp(affine(e, x, 1.0 / 6, 0.5), {0, 1}));
    case UnaryKind::gelu: return times(affine(e, e.unary(Code::erf, times(1 / sqrt2)), 0.5, 0.5));
    case UnaryKind::gelu_tanh: {
      constexpr double slope = sqrt2 * inv_sqrtpi;
      const Operand cubic = times(affine(e, times(x), 0.044715 * slope, slope));
      return times(affine(e, e.unary(Code::tanh, cubic), 0.5, 0.5));
    }
    case UnaryKind::hard_sigmoid: return e.clamp(affine(e, x, op.alpha, op.beta), {0, 1});
    case UnaryKind::leaky_relu: return e.select(is_negative(e, x), times(op.alpha), x);
    case UnaryKind::elu:
      return e.select(is_negative(e, x), affine(e, e.unary(Code::exp, x), op.alpha, -op.alpha), x);
    case UnaryKind::sign: {
      const Operand upper = e.select(e.binary(Code::greater, x, 0), Emitter::scalar(x, 1), x);
      return e.select(is_negative(e, x), Emitter::scalar(x, -1), upper);
    }
    case UnaryKind::softplus: {
      const Operand decay = e.unary(Code::exp, e.binary(Code::mul, e.unary(Code::abs, x), -1));
      return e.binary(Code::add, e.clamp(x, {.min = 0}),
                      e.unary(Code::log, e.binary(Code::add, decay, 1)));
    }
    default: fail(ErrorKind::unsupported, "has no form of {}", ulna::name_of(op.kind));
  }
}

/// TOSA leaves the power of a negative number undefined, which matters only for whole exponents.
bool has_defined_power(const NodeView& node) {
  const auto all = [&](size_t index, auto holds) {
    return node.input(index).is_constant() &&
           std::ranges::all_of(node.input(index).constant().to_floats(), holds);
  };
  return all(0, [](float base) { return base > 0; }) ||
         all(1, [](float exponent) { return exponent > 0 && exponent != std::floor(exponent); });
}

Operand binary_function(const Site& site, BinaryKind kind, const Operand& x, const Operand& y) {
  Emitter& e = site.e;
  const bool logical = x.type == Type::boolean;
  switch (kind) {
    case BinaryKind::add: return e.binary(Code::add, x, y);
    case BinaryKind::subtract: return e.binary(Code::sub, x, y);
    case BinaryKind::multiply: return e.binary(Code::mul, x, y);
    case BinaryKind::minimum: return e.binary(Code::minimum, x, y);
    case BinaryKind::maximum: return e.binary(Code::maximum, x, y);
    case BinaryKind::bitwise_and:
      return e.binary(logical ? Code::logical_and : Code::bitwise_and, x, y);
    case BinaryKind::bitwise_or:
      return e.binary(logical ? Code::logical_or : Code::bitwise_or, x, y);
    case BinaryKind::bitwise_xor:
      return e.binary(logical ? Code::logical_xor : Code::bitwise_xor, x, y);
    case BinaryKind::equal: return e.binary(Code::equal, x, y);
    case BinaryKind::not_equal: return e.unary(Code::logical_not, e.binary(Code::equal, x, y));
    case BinaryKind::less: return e.binary(Code::greater, y, x);
    case BinaryKind::less_equal: return e.binary(Code::greater_equal, y, x);
    case BinaryKind::prelu: return e.select(is_negative(e, x), e.binary(Code::mul, x, y), x);
    case BinaryKind::divide:
      if (x.type == Type::int32) return e.binary(Code::intdiv, x, y);
      return e.binary(Code::mul, x, e.unary(Code::reciprocal, y));
    case BinaryKind::power:
      check_supported(has_defined_power(site.node),
                      "has no power of a number that may be negative");
      return e.binary(Code::pow, x, y);
    default: fail(ErrorKind::unsupported, "has no form of {}", ulna::name_of(kind));
  }
}

Operand quantized_sum(const Site& site, Code code) {
  Emitter& e = site.e;
  const bool bytes = is_8_bit(site.info().type);
  if (!site.exact) {
    // The most bits by which RESCALE can widen every value of the type.
    const double unit = std::max(site.scale(0), site.scale(1)) / (bytes ? 0x1p20 : 0x1p14);
    const Operand first = site.widen(0, site.scale(0) / unit);
    return site.narrow(e.binary(code, first, site.widen(1, site.scale(1) / unit)),
                       unit / site.result_scale());
  }
  const auto rule = fixed_point::Addition::of(site.info(0), site.info(1), site.result());
  const auto widen = [&](size_t index, Multiplier multiplier) {
    const double factor = std::ldexp(1, rule.left_shift);
    const Operand shifted =
        bytes ? site.widen(index, factor) : e.binary(Code::mul, site.widen(index, 1), factor);
    // Halving is exact, and a RESCALE that halves may not be given the largest of these values.
    if (!bytes && multiplier.mantissa == 1 << 30 && multiplier.exponent == 0) {
      return e.binary(Code::arithmetic_right_shift, shifted, 1);
    }
    return site.rescale(shifted, {&multiplier, 1}, 0, Type::int32, 0);
  };
  const Operand first = widen(0, rule.a.multiplier);
  return site.narrow(e.binary(code, first, widen(1, rule.b.multiplier)), rule.multiplier);
}

Operand quantized_product(const Site& site) {
  const Operand first = site.widen(0, 1);
  return site.narrow(
      site.e.binary(Code::mul, first, site.widen(1, 1)),
      fixed_point::Multiplication::of(site.info(0), site.info(1), site.result()).multiplier);
}

/// `of(channel)` for each channel of a quantised tensor, as floats that broadcast to it.
Operand per_channel(const TensorInfo& info, FunctionRef<double(int64_t)> of) {
  const Quantization& quantization = info.quantization;
  std::vector<double> values(quantization.scales().size());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = of(i);
  const Shape shape =
      quantization.per_channel()
          ? lower::along_axis(info.shape.rank(), quantization.axis(), std::ssize(values))
          : Extents();
  return Emitter::reals(Type::float32, shape, values);
}

Operand zero_points_of(const TensorInfo& info) {
  return per_channel(info, [&](int64_t channel) { return zero_point_of(info, channel); });
}

/// TOSA leaves the integer for NaN undefined.
Operand without_nan(Emitter& e, const Operand& x) {
  return e.select(e.binary(Code::equal, x, x), x, Emitter::scalar(x, 0));
}

}  // namespace

Operand emit(const op::Unary& op, const Site& site) {
  return as_result(site, unary_function(site.e, op, computable(site, 0)));
}

Operand emit(const op::Binary& op, const Site& site) {
  if (site.info().quantization && op.kind <= BinaryKind::multiply) {
    site.check_rounding();
    if (op.kind == BinaryKind::multiply) return site.bounded(quantized_product(site));
    return site.bounded(quantized_sum(site, op.kind == BinaryKind::add ? Code::add : Code::sub));
  }
  const Operand first = computable(site, 0);
  return site.bounded(as_result(site, binary_function(site, op.kind, first, computable(site, 1))));
}

Operand emit(const op::Select& /*op*/, const Site& site) {
  return site.e.select(site.input(0), site.input(1), site.input(2));
}

Operand emit(const op::Clamp& /*op*/, const Site& site) {
  return site.bounded(site.input());
}

Operand emit(const op::Cast& /*op*/, const Site& site) {
  Emitter& e = site.e;
  const DataType to = site.result().type;
  Operand x = computable(site, 0);
  if (x.type == Type::boolean) x = e.cast(x, Type::int32);
  if (x.type == Type::int32 || is_float(to)) return as_result(site, x);
  if (to == DataType::boolean) return e.unary(Code::logical_not, e.binary(Code::equal, x, 0));

  check_supported(to != DataType::int64, "has no int64");
  // TOSA rounds to the nearest integer, and the core towards zero.
  x = without_nan(e, x);
  x = e.select(is_negative(e, x), e.unary(Code::ceil, x), e.unary(Code::floor, x));
  return e.cast(excess_of(to) == 0 ? x : e.binary(Code::sub, x, excess_of(to)), type_of(to));
}

Operand emit(const op::Quantize& /*op*/, const Site& site) {
  Emitter& e = site.e;
  site.check_rounding(false);
  const TensorInfo& result = site.result();
  check_supported(result.type != DataType::int32, "can't quantise to int32 within one step");
  const Operand factors =
      per_channel(result, [&](int64_t i) { return 1.0 / result.quantization.scale(i); });
  const Operand steps = without_nan(e, e.binary(Code::mul, site.input(), factors));
  return e.cast(e.binary(Code::add, steps, zero_points_of(result)), type_of(result.type));
}

Operand emit(const op::Dequantize& /*op*/, const Site& site) {
  Emitter& e = site.e;
  const TensorInfo& info = site.info();
  const Operand steps =
      e.binary(Code::sub, e.cast(site.input(), Type::float32), zero_points_of(info));
  return e.binary(Code::mul, steps,
                  per_channel(info, [&](int64_t i) { return info.quantization.scale(i); }));
}

Operand emit(const op::Rescale& /*op*/, const Site& site) {
  const Operand x = site.input();
  const Type type = type_of(site.result().type);
  const int32_t zero = zero_point_of(site.info());
  const int32_t new_zero = zero_point_of(site.result());
  if (type == x.type && zero == new_zero && site.scale() == site.result_scale())
    return site.bounded(x);
  site.check_rounding();
  const Multiplier multiplier =
      fixed_point::quantize_multiplier(site.scale() / site.result_scale());
  if (x.type == Type::int32 && type != Type::int32 && zero == 0) {
    return site.bounded(site.narrow(x, multiplier));
  }
  check_supported(std::ldexp(reach_of(Encoding::of(site.info())), multiplier.exponent) <= 0x1p30,
                  "can't rescale {} to results of more than 30 bits", site.info().type);
  return site.bounded(site.rescale(x, {&multiplier, 1}, zero, type, new_zero));
}

Operand emit(const op::Lookup& /*op*/, const Site& site) {
  Emitter& e = site.e;
  const Operand x = site.input();
  const Operand table = site.input(1);
  if (x.type == Type::int8 && table.type == Type::int8)
    return e.add(Code::table, {x, table}, x.type, x.shape);
  // TOSA's table for int16 interpolates, and may miss by many steps.
  const int64_t entries = table.shape[0];
  const int64_t count = x.shape.elements();
  const Operand indices =
      e.binary(Code::add, e.cast(x, Type::int32), -lowest_value(storage_of(x.type)));
  const Operand values = table.type == Type::boolean ? e.cast(table, Type::int8) : table;
  const Operand found =
      e.add(Code::gather, {e.reshape(values, {1, entries, 1}), e.reshape(indices, {1, count})},
            values.type, {1, count, 1});
  return e.cast(e.reshape(found, x.shape), table.type);
}

}  // namespace ulna::tosa
