#include "backends/tosa/lowering/site.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "graph/term.hpp"

namespace ulna::tosa {
namespace {

constexpr int longest_shift = 62;

/// With 15 bits of each mantissa if `x` is int48, as in `fixed_point::rescale_wide`.
Operand rescale_once(Emitter& e, const Operand& x, std::span<const Multiplier> multipliers,
                     int32_t zero, Type type, int32_t new_zero, bool twice) {
  const bool wide = x.type == Type::int48;
  std::vector<int64_t> mantissas;
  std::vector<int64_t> shifts;
  for (const auto& [mantissa, exponent] : multipliers) {
    mantissas.push_back(wide ? fixed_point::short_mantissa({mantissa, exponent}) : mantissa);
    shifts.push_back(mantissa == 0 ? longest_shift : (wide ? 15 : 31) - exponent);
  }
  const Shape count{std::ssize(multipliers)};
  return add_rescale(e, x, Emitter::integers(wide ? Type::int16 : Type::int32, count, mantissas),
                     Emitter::integers(Type::int8, count, shifts), zero, type, new_zero,
                     twice && !wide);
}

}  // namespace

Type type_of(DataType type) {
  switch (type) {
    case DataType::boolean: return Type::boolean;
    case DataType::int8:
    case DataType::uint8: return Type::int8;
    case DataType::int16: return Type::int16;
    case DataType::int32:
    case DataType::int64: return Type::int32;
    case DataType::float16: return Type::float16;
    case DataType::float32: return Type::float32;
    default: fail(ErrorKind::unsupported, "has no {}", type);
  }
}

Operand constant_of(const Context& context, const TensorView& tensor, Type type) {
  const TensorInfo info{tensor.info().type, tensor.info().shape};
  Builder b(context);
  Term x(b, b.constant(info, tensor.lazy_constant()));
  if (info.type == DataType::uint8) {
    x = x.apply(BinaryKind::bitwise_xor, excess_of(info.type)).reinterpret({DataType::int8});
  } else if (info.type == DataType::int64) {
    const int bits = type == Type::int48 ? 48 : 32;
    const auto fits = [&](int64_t value) { return value >> (bits - 1) == value >> 63; };
    check_supported(std::ranges::all_of(x.read_integers(), fits), "has no int64");
    x = x.cast(storage_of(type));
  }
  return {.type = type, .shape = info.shape, .data = b[x].constant};
}

Operand add_rescale(Emitter& e, const Operand& x, const Operand& multipliers, const Operand& shifts,
                    int32_t zero, Type type, int32_t new_zero, bool twice) {
  return e.add(
      Code::rescale,
      {x, multipliers, shifts, Emitter::number(x.type, zero), Emitter::number(type, new_zero)},
      type, x.shape,
      {.scale32 = multipliers.type == Type::int32,
       .rounding = twice ? RoundingMode::double_round : RoundingMode::single_round,
       .per_channel = multipliers.shape[0] > 1});
}

Operand Site::zero_point(size_t index) const {
  const std::span<const int32_t> all = info(index).quantization.zero_points();
  check_supported(std::ranges::adjacent_find(all, std::not_equal_to()) == all.end(),
                  "has no zero point for each channel");
  return Emitter::number(type_of(info(index).type), zero_point_of(info(index)));
}

Operand Site::bounded(const Operand& x) const {
  const int excess = excess_of(result().type);
  return e.clamp(x, {node.real("min") - excess, node.real("max") - excess});
}

void Site::check_rounding(bool matched) const {
  check_supported(!exact || (matched && node.word("rounding") == "fixed_point"),
                  "can't round {} as `exact` asks", node.name());
}

Operand Site::rescale(const Operand& x, std::span<const Multiplier> multipliers, int32_t zero,
                      Type type, int32_t new_zero) const {
  if (x.type != Type::int48 || exact)
    return rescale_once(e, x, multipliers, zero, type, new_zero, exact);
  // A 15-bit multiplier would lose a step of int16. So shift into int32, keeping a few bits more
  // than the result has, and multiply there.
  constexpr int spare_bits = 3;
  std::vector<Multiplier> shifts;
  std::vector<Multiplier> rest;
  for (const auto& [mantissa, exponent] : multipliers) {
    const int dropped = std::max(-exponent - spare_bits, 0);
    shifts.push_back({1 << 30, 1 - dropped});
    rest.push_back({mantissa, exponent + dropped});
  }
  return rescale(rescale_once(e, x, shifts, zero, Type::int32, 0, false), rest, 0, type, new_zero);
}

Operand Site::widen(size_t index, double multiplier) const {
  const Multiplier fixed = fixed_point::quantize_multiplier(multiplier);
  return rescale(input(index), {&fixed, 1}, zero_point_of(info(index)), Type::int32, 0);
}

Operand Site::narrow(Operand x, std::span<const Multiplier> multipliers) const {
  const Type type = type_of(result().type);
  const auto amplifies = [](Multiplier m) { return m.mantissa != 0 && m.exponent >= 0; };
  if (x.type != Type::int32 || std::ranges::none_of(multipliers, amplifies)) {
    return rescale(x, multipliers, 0, type, zero_point_of(result()));
  }
  // From this exponent on, anything but 0 saturates 16 bits.
  constexpr int steepest = 18;
  std::vector<Multiplier> limited;
  std::vector<int64_t> least;
  std::vector<int64_t> most;
  for (const auto& [mantissa, exponent] : multipliers) {
    limited.push_back({mantissa, std::min(exponent, steepest)});
    const int bits = amplifies(limited.back()) ? 30 - limited.back().exponent : 31;
    least.push_back(-(int64_t{1} << bits));
    most.push_back((int64_t{1} << bits) - 1);
  }
  const Shape channels = multipliers.size() > 1 ? Shape{std::ssize(multipliers)} : Shape();
  x = e.binary(Code::maximum, x, Emitter::integers(Type::int32, channels, least));
  x = e.binary(Code::minimum, x, Emitter::integers(Type::int32, channels, most));
  return rescale(x, limited, 0, type, zero_point_of(result()));
}

}  // namespace ulna::tosa
