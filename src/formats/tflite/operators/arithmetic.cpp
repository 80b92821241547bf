#include <bit>

#include "base/data_type.hpp"
#include "formats/tflite/operators/tables.hpp"
#include "ops/fixed_point/functions.hpp"
#include "ops/shapes.hpp"

namespace ulna::tflite {
namespace {

using fixed_point::Multiplier;
using fixed_point::quantize_multiplier;
using fixed_point::rescale;

/// The operands and the result of a quantised operator.
struct Scales {
  explicit Scales(Call& call)
      : x(checked(call.b.encoding(call.input(0)))),
        y(checked(call.b.encoding(call.input(1)))),
        result(checked(call.encoding())) {}

  static Quantization checked(const Encoding& encoding) {
    require_quantized(encoding);
    return encoding.quantization;
  }

  Quantization x;
  Quantization y;
  Quantization result;
};

bool is_quantized(Call& call) {
  return static_cast<bool>(call.b.info(call.input(0)).quantization);
}

/// For the operators that ignore quantisation.
template <BinaryKind Kind>
void on_stored(Call& call) {
  Builder& b = call.b;
  call.set_output(b.binary(Kind, b.relabel(call.input(0), {}), b.relabel(call.input(1), {})));
}

template <BinaryKind Kind>
void fused(Call& call) {
  Builder& b = call.b;
  const ValueId x = call.input(0);
  const op::Binary binary{Kind, fused_bounds(call), usual_rounding(b, x)};
  call.set_output(b.add(binary, {x, call.input(1)}, call.encoding()));
}

/// The power of two that LiteRT takes a 16-bit tensor's scale for, if it is near one.
std::optional<int> scale_exponent(const Encoding& encoding) {
  if (encoding.type != DataType::int16 || encoding.quantization.scale() <= 0) return std::nullopt;
  return fixed_point::near_power_of_two(encoding.quantization.scale());
}

/// Where all its scales are powers of two, LiteRT rounds the operands of a sum and not the result.
ValueId summand(Call& call, int index) {
  Builder& b = call.b;
  const ValueId x = call.input(index);
  if (!call.operands.exact() || !is_quantized(call) || !call.settings.flag("power_of_two", true)) {
    return x;
  }
  const std::optional<int> from = scale_exponent(b.encoding(x));
  const std::optional<int> to = scale_exponent(call.encoding());
  if (!from || !to || *from > *to || !scale_exponent(b.encoding(call.input(1 - index)))) return x;
  const int shift = std::min(*to - *from, 31);
  return look_up(b, x, call.encoding(), Key{}.with("shift right"),
                 [shift](int32_t stored) { return fixed_point::shift_right(stored, shift); });
}

template <BinaryKind Kind>
void sum(Call& call) {
  const ValueId x = summand(call, 0);
  const op::Binary binary{Kind, fused_bounds(call), usual_rounding(call.b, x)};
  call.set_output(call.b.add(binary, {x, summand(call, 1)}, call.encoding()));
}

void add_n(Call& call) {
  ValueId total = call.input(0);
  for (int i = 1; i < call.input_count(); ++i) {
    total = call.b.binary(BinaryKind::add, total, call.input(i));
  }
  call.set_output(total);
}

/// LiteRT multiplies by a reciprocal. Dividing by zero, which it refuses, saturates here.
StoredFunction2 quantized_quotient(const Scales& scales) {
  const Multiplier multiplier =
      quantize_multiplier(scales.x.scale() / (double{scales.y.scale()} * scales.result.scale()));
  return [=](int32_t stored_x, int32_t stored_y) {
    const int32_t y = stored_y - scales.y.zero_point();
    const int32_t x = (stored_x - scales.x.zero_point()) * (y < 0 ? -1 : 1);
    if (x == 0 || y == 0) return int64_t{x} * INT32_MAX + scales.result.zero_point();
    const Multiplier inverse = fixed_point::reciprocal(std::abs(y));
    const int headroom = std::countl_zero(static_cast<uint32_t>(x < 0 ? ~x : x)) - 1;
    const int32_t quotient = rescale(x, {inverse.mantissa, headroom});
    const int exponent = std::max(multiplier.exponent + inverse.exponent - headroom, -62);
    return int64_t{rescale(quotient, {multiplier.mantissa, exponent})} + scales.result.zero_point();
  };
}

void divide(Call& call) {
  if (!is_quantized(call)) return fused<BinaryKind::divide>(call);
  Builder& b = call.b;
  const Encoding result = call.encoding();
  const StoredFunction2 quotient = quantized_quotient(Scales(call));
  const ValueId x = call.input(0);
  const ValueId y = call.input(1);
  if (is_8_bit(result.type)) {
    const ValueId z = look_up(b, x, y, result, Key{}.with("divide"), quotient);
    call.set_output(b.clamp(z, fused_bounds(call)));
    return;
  }
  const Shape shape = broadcast_shapes(b.shape(x), b.shape(y));
  const auto run = [=](const Context& /*context*/, std::span<const Tensor> in,
                       std::span<const Tensor> out) {
    std::ranges::transform(in[0].values<int16_t>(), in[1].values<int16_t>(),
                           out[0].mutable_values<int16_t>().begin(), [&](int32_t p, int32_t q) {
                             return std::clamp<int64_t>(quotient(p, q), INT16_MIN, INT16_MAX);
                           });
  };
  const ValueId z = b.on_host("divide", {b.broadcast(x, shape), b.broadcast(y, shape)},
                              {{result.type, shape, result.quantization}}, run)[0];
  call.set_output(b.clamp(z, fused_bounds(call)));
}

/// Both operands go to one scale, with 7 more bits.
StoredFunction2 quantized_squared_difference(const Scales& scales) {
  const double common = 2.0 * std::max(scales.x.scale(), scales.y.scale());
  const Multiplier from_x = quantize_multiplier(scales.x.scale() / common);
  const Multiplier from_y = quantize_multiplier(scales.y.scale() / common);
  const Multiplier to_result =
      quantize_multiplier(common * common / (0x1p14 * scales.result.scale()));
  return [=](int32_t x, int32_t y) {
    const int32_t difference = rescale((x - scales.x.zero_point()) * 128, from_x) -
                               rescale((y - scales.y.zero_point()) * 128, from_y);
    return int64_t{rescale(difference * difference, to_result)} + scales.result.zero_point();
  };
}

void squared_difference(Call& call) {
  Builder& b = call.b;
  const ValueId x = call.input(0);
  const ValueId y = call.input(1);
  if (is_quantized(call)) {
    call.set_output(look_up(b, x, y, call.encoding(), Key{}.with("squared difference"),
                            quantized_squared_difference(Scales(call))));
    return;
  }
  const ValueId difference = b.binary(BinaryKind::subtract, x, y);
  call.set_output(b.binary(BinaryKind::multiply, difference, difference));
}

/// LiteRT compares quantised values after rounding their real values to multiples of 1/256.
ValueId comparable(Builder& b, ValueId x) {
  const Quantization& quantization = b.info(x).quantization;
  if (!quantization) return x;
  require_quantized(b.encoding(x));
  const Multiplier multiplier = quantize_multiplier(quantization.scale());
  return look_up(b, x, {DataType::int32}, Key{}.with("comparable"), [=](int32_t stored) {
    return rescale((stored - quantization.zero_point()) * 256, multiplier);
  });
}

template <BinaryKind Kind, int First = 0>
void compare(Call& call) {
  Builder& b = call.b;
  const ValueId x = call.input(First);
  const ValueId y = call.input(1 - First);
  if (Kind < BinaryKind::less || b.type(x) != DataType::int16) {
    const ValueId left = comparable(b, x);
    call.set_output(b.binary(Kind, left, comparable(b, y)));
  } else {
    // LiteRT orders 16-bit values as they are stored, which is right if they share a quantisation.
    const ValueId left = to_real(b, x);
    call.set_output(b.binary(Kind, left, to_real(b, y)));
  }
}

void right_shift(Call& call) {
  Builder& b = call.b;
  const ValueId x = b.relabel(call.input(0), {});
  const Bounds widths{0, 8 * static_cast<double>(size_of(b.type(x))) - 1};
  const ValueId shifts = b.clamp(b.relabel(call.input(1), {}), widths);
  call.set_output(b.binary(BinaryKind::shift_right, x, shifts));
}

void choose(Call& call, ValueId condition) {
  Builder& b = call.b;
  const Encoding result = call.encoding();
  call.set_output(b.select(condition, b.relabel(call.input(1), result.quantization),
                           b.relabel(call.input(2), result.quantization)));
}

/// A condition with one axis chooses along the first.
void select(Call& call) {
  Builder& b = call.b;
  const ValueId condition = call.input(0);
  Shape shape = b.shape(condition);
  if (shape.rank() == 1) {
    while (shape.rank() < b.rank(call.input(1))) shape.push_back(1);
  }
  choose(call, b.reshape(condition, shape));
}

void select_v2(Call& call) {
  choose(call, call.input(0));
}

}  // namespace

std::span<const Rule> arithmetic_rules() {
  using namespace types;
  using Kind = BinaryKind;
  constexpr Types numbers = floats | quantized | indices;
  constexpr Types bits = quantized | i32 | u16 | u32;
  static constexpr Rule rules[] = {
      {"ADD", 6, numbers, sum<Kind::add>, 0, check_activation},
      {"ADD_N", 1, f32 | i32, add_n},
      {"ATAN2", 1, floats | f64, on_stored<Kind::atan2>},
      {"BITWISE_XOR", 1, bits, on_stored<Kind::bitwise_xor>},
      {"DIV", 2, floats | quantized | i32, divide, 0, check_activation},
      {"EQUAL", 5, numbers | boolean, compare<Kind::equal>},
      {"FLOOR_DIV", 3, floats | i8 | i16 | indices, on_stored<Kind::floor_divide>},
      {"FLOOR_MOD", 2, floats | i8 | i16 | indices, on_stored<Kind::modulo>},
      {"GREATER", 3, numbers, compare<Kind::less, 1>},
      {"GREATER_EQUAL", 3, numbers, compare<Kind::less_equal, 1>},
      {"LESS", 3, numbers, compare<Kind::less>},
      {"LESS_EQUAL", 2, numbers, compare<Kind::less_equal>},
      {"LOGICAL_AND", 1, boolean, on_stored<Kind::bitwise_and>},
      {"LOGICAL_OR", 1, boolean, on_stored<Kind::bitwise_or>},
      {"MAXIMUM", 4, numbers, on_stored<Kind::maximum>},
      {"MINIMUM", 4, numbers, on_stored<Kind::minimum>},
      {"MUL", 8, numbers | u32, fused<Kind::multiply>, 0, check_activation},
      {"NOT_EQUAL", 4, numbers | boolean, compare<Kind::not_equal>},
      {"POW", 1, floats | i32, on_stored<Kind::power>},
      {"RIGHT_SHIFT", 1, bits, right_shift},
      {"SELECT", 4, any, select, 1},
      {"SELECT_V2", 2, any, select_v2, 1},
      {"SQUARED_DIFFERENCE", 2, floats | i8 | i32, squared_difference},
      {"SUB", 5, numbers, sum<Kind::subtract>, 0, check_activation},
  };
  return rules;
}

}  // namespace ulna::tflite
