#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "backends/tosa/lowering/lowerings.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "graph/axes.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/precision.hpp"

namespace ulna::tosa {
namespace {

/// A core function that is one TOSA operator.
struct Direct {
  std::string_view name;
  Code code;
  /// What takes its place for booleans, if anything does.
  Code logical{};
  bool swapped = false;
};

constexpr std::array direct_functions{
    Direct{"abs", Code::abs},
    Direct{"bitwise_not", Code::bitwise_not, Code::logical_not},
    Direct{"ceil", Code::ceil},
    Direct{"floor", Code::floor},
    Direct{"reciprocal", Code::reciprocal},
    Direct{"rsqrt", Code::rsqrt},
    Direct{"exp", Code::exp},
    Direct{"log", Code::log},
    Direct{"erf", Code::erf},
    Direct{"sin", Code::sin},
    Direct{"cos", Code::cos},
    Direct{"tanh", Code::tanh},
    Direct{"sigmoid", Code::sigmoid},
    Direct{"add", Code::add},
    Direct{"subtract", Code::sub},
    Direct{"multiply", Code::mul},
    Direct{"minimum", Code::minimum},
    Direct{"maximum", Code::maximum},
    Direct{"bitwise_and", Code::bitwise_and, Code::logical_and},
    Direct{"bitwise_or", Code::bitwise_or, Code::logical_or},
    Direct{"bitwise_xor", Code::bitwise_xor, Code::logical_xor},
    Direct{"equal", Code::equal},
    Direct{.name = "less", .code = Code::greater, .swapped = true},
    Direct{.name = "less_equal", .code = Code::greater_equal, .swapped = true},
};

std::optional<Direct> find_direct(std::string_view name, Type type) {
  const auto* found = std::ranges::find(direct_functions, name, &Direct::name);
  if (found == direct_functions.end()) return std::nullopt;
  return type == Type::boolean && found->logical != Code{} ? Direct{name, found->logical} : *found;
}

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

/// The factor by which a gating activation multiplies its input.
std::optional<Operand> gate_of(Emitter& e, std::string_view name, const Operand& x) {
  using namespace std::numbers;
  if (name == "swish") return e.unary(Code::sigmoid, x);
  if (name == "hard_swish") return e.clamp(affine(e, x, 1.0 / 6, 0.5), {0, 1});
  if (name == "gelu")
    return affine(e, e.unary(Code::erf, e.binary(Code::mul, x, 1 / sqrt2)), 0.5, 0.5);
  if (name != "gelu_tanh") return std::nullopt;
  constexpr double slope = sqrt2 * inv_sqrtpi;
  const Operand cubic =
      e.binary(Code::mul, x, affine(e, e.binary(Code::mul, x, x), 0.044715 * slope, slope));
  return affine(e, e.unary(Code::tanh, cubic), 0.5, 0.5);
}

Operand unary_function(const Site& site, const Operand& x) {
  Emitter& e = site.e;
  const std::string name = site.node.word("kind");
  const double alpha = site.node.real("alpha");
  const Operand zero = Emitter::number(x.type, 0);
  if (const auto direct = find_direct(name, x.type)) return e.unary(direct->code, x);
  if (const auto gate = gate_of(e, name, x)) return e.binary(Code::mul, x, *gate);
  if (name == "negate") return e.add(Code::negate, {x, zero, zero}, x.type, x.shape);
  if (name == "round") return round_to_even(e, x);
  if (name == "sqrt") return e.unary(Code::reciprocal, e.unary(Code::rsqrt, x));
  if (name == "hard_sigmoid") return e.clamp(affine(e, x, alpha, site.node.real("beta")), {0, 1});
  if (name == "leaky_relu") return e.select(is_negative(e, x), e.binary(Code::mul, x, alpha), x);
  if (name == "elu")
    return e.select(is_negative(e, x), affine(e, e.unary(Code::exp, x), alpha, -alpha), x);
  if (name == "sign") {
    const Operand upper = e.select(e.binary(Code::greater, x, 0), Emitter::scalar(x, 1), x);
    return e.select(is_negative(e, x), Emitter::scalar(x, -1), upper);
  }
  if (name == "softplus") {
    const Operand decay = e.unary(Code::exp, e.binary(Code::mul, e.unary(Code::abs, x), -1));
    return e.binary(Code::add, e.clamp(x, {.min = 0}),
                    e.unary(Code::log, e.binary(Code::add, decay, 1)));
  }
  fail(ErrorKind::unsupported, "has no form of {}", name);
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

Operand binary_function(const Site& site, const Operand& x, const Operand& y) {
  Emitter& e = site.e;
  const std::string name = site.node.word("kind");
  if (const auto direct = find_direct(name, x.type)) {
    return direct->swapped ? e.binary(direct->code, y, x) : e.binary(direct->code, x, y);
  }
  if (name == "not_equal") return e.unary(Code::logical_not, e.binary(Code::equal, x, y));
  if (name == "prelu") return e.select(is_negative(e, x), e.binary(Code::mul, x, y), x);
  if (name == "divide" && x.type == Type::int32) return e.binary(Code::intdiv, x, y);
  if (name == "divide") return e.binary(Code::mul, x, e.unary(Code::reciprocal, y));
  check_supported(name == "power", "has no form of {}", name);
  check_supported(has_defined_power(site.node), "has no power of a number that may be negative");
  return e.binary(Code::pow, x, y);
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
          : Shape();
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

Operand emit_unary(const Site& site) {
  return as_result(site, unary_function(site, computable(site, 0)));
}

Operand emit_binary(const Site& site) {
  const std::string name = site.node.word("kind");
  if (site.info().quantization && name != "minimum" && name != "maximum") {
    site.check_rounding();
    if (name == "multiply") return site.bounded(quantized_product(site));
    return site.bounded(quantized_sum(site, name == "add" ? Code::add : Code::sub));
  }
  const Operand first = computable(site, 0);
  return site.bounded(as_result(site, binary_function(site, first, computable(site, 1))));
}

Operand emit_select(const Site& site) {
  return site.e.select(site.input(0), site.input(1), site.input(2));
}

Operand emit_clamp(const Site& site) {
  return site.bounded(site.input());
}

Operand emit_cast(const Site& site) {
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

Operand emit_quantize(const Site& site) {
  Emitter& e = site.e;
  site.check_rounding(false);
  const TensorInfo& result = site.result();
  check_supported(result.type != DataType::int32, "can't quantise to int32 within one step");
  const Operand factors =
      per_channel(result, [&](int64_t i) { return 1.0 / result.quantization.scale(i); });
  const Operand steps = without_nan(e, e.binary(Code::mul, site.input(), factors));
  return e.cast(e.binary(Code::add, steps, zero_points_of(result)), type_of(result.type));
}

Operand emit_dequantize(const Site& site) {
  Emitter& e = site.e;
  const TensorInfo& info = site.info();
  const Operand steps =
      e.binary(Code::sub, e.cast(site.input(), Type::float32), zero_points_of(info));
  return e.binary(Code::mul, steps,
                  per_channel(info, [&](int64_t i) { return info.quantization.scale(i); }));
}

Operand emit_rescale(const Site& site) {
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
  check_supported(std::ldexp(reach_of(site.info()), multiplier.exponent) <= 0x1p30,
                  "can't rescale {} to results of more than 30 bits", site.info().type);
  return site.bounded(site.rescale(x, {&multiplier, 1}, zero, type, new_zero));
}

Operand emit_lookup(const Site& site) {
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
