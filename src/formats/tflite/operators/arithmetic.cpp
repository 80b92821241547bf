
#include "formats/tflite/operators/complex.hpp"
#include "formats/tflite/operators/tables.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/fixed_point/functions.hpp"
#include "ops/shapes.hpp"

namespace ulna::tflite {
namespace {

using fixed_point::Multiplier;
using fixed_point::quantize_multiplier;
using fixed_point::rescale;

/// The operands and the result of a quantised operator.
struct Scales {
  explicit Scales(const TfliteNode& node)
      : x(checked(node.input(0).encoding())),
        y(checked(node.input(1).encoding())),
        result(checked(node.encoding())) {}

  static Quantization checked(const Encoding& encoding) {
    require_quantized(encoding);
    return encoding.quantization;
  }

  Quantization x;
  Quantization y;
  Quantization result;
};

bool is_quantized(const TfliteNode& node) {
  return static_cast<bool>(node.input(0).quantization());
}

/// For the operators that ignore quantisation.
template <BinaryKind Kind>
Term on_stored(const TfliteNode& node) {
  return node.input(0).relabel({}).apply(Kind, node.input(1).relabel({}));
}

/// With the node's activation and encoding.
Term combine(const TfliteNode& node, BinaryKind kind, Term x, Term y) {
  return x.apply(op::Binary{kind, fused_bounds(node), usual_rounding(x)}, {y}, node.encoding());
}

Term multiply(const TfliteNode& node) {
  if (is_complex(node.declared_input(0))) return Complex(node.input(0)) * Complex(node.input(1));
  return combine(node, BinaryKind::multiply, node.input(0), node.input(1));
}

/// The power of two that LiteRT takes a 16-bit tensor's scale for, if it is near one.
std::optional<int> scale_exponent(const Encoding& encoding) {
  if (encoding.type != DataType::int16 || encoding.quantization.scale() <= 0) return std::nullopt;
  return fixed_point::near_power_of_two(encoding.quantization.scale());
}

/// Where all its scales are powers of two, LiteRT rounds the operands of a sum and not the result.
Term summand(const TfliteNode& node, int index) {
  const Term x = node.input(index);
  if (!node.lowering.exact() || !is_quantized(node) || !node.settings.flag("power_of_two", true)) {
    return x;
  }
  const std::optional<int> from = scale_exponent(x.encoding());
  const std::optional<int> to = scale_exponent(node.encoding());
  if (!from || !to || *from > *to || !scale_exponent(node.input(1 - index).encoding())) return x;
  const int shift = std::min(*to - *from, 31);
  return look_up(x, node.encoding(), Key{}.with("shift right"),
                 [shift](int32_t stored) { return fixed_point::shift_right(stored, shift); });
}

template <BinaryKind Kind>
Term sum(const TfliteNode& node) {
  return combine(node, Kind, summand(node, 0), summand(node, 1));
}

Term add_n(const TfliteNode& node) {
  Term total = node.input(0);
  for (int i = 1; i < node.input_count(); ++i) total = total + node.input(i);
  return total;
}

Term divide(const TfliteNode& node) {
  const Term x = node.input(0);
  const Term y = node.input(1);
  if (!is_quantized(node)) return combine(node, BinaryKind::divide, x, y);
  const Scales scales(node);
  if (is_8_bit(node.encoding().type)) {
    const auto quotient = fixed_point::Division::of(scales.x, scales.y, scales.result);
    return look_up(x, y, node.encoding(), Key{}.with("divide"), quotient).clamp(fused_bounds(node));
  }
  const Extents shape = broadcast_shapes(x.shape(), y.shape());
  const Term z =
      x.broadcast(shape).apply(op::QuantizedDivide{}, {y.broadcast(shape)}, node.encoding());
  return z.clamp(fused_bounds(node));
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

Term squared_difference(const TfliteNode& node) {
  const Term x = node.input(0);
  const Term y = node.input(1);
  if (is_quantized(node)) {
    return look_up(x, y, node.encoding(), Key{}.with("squared difference"),
                   quantized_squared_difference(Scales(node)));
  }
  const Term difference = x - y;
  return difference * difference;
}

/// LiteRT compares quantised values after rounding their real values to multiples of 1/256.
Term comparable(Term x) {
  const Quantization& quantization = x.quantization();
  if (!quantization) return x;
  require_quantized(x.encoding());
  const Multiplier multiplier = quantize_multiplier(quantization.scale());
  return look_up(x, {DataType::int32}, Key{}.with("comparable"), [=](int32_t stored) {
    return rescale((stored - quantization.zero_point()) * 256, multiplier);
  });
}

template <BinaryKind Kind, int First = 0>
Term compare(const TfliteNode& node) {
  const Term x = node.input(First);
  const Term y = node.input(1 - First);
  // LiteRT orders 16-bit values as they are stored, which is right if they share a quantisation.
  if (Kind >= BinaryKind::less && x.type() == DataType::int16)
    return to_real(x).apply(Kind, to_real(y));
  return comparable(x).apply(Kind, comparable(y));
}

Term right_shift(const TfliteNode& node) {
  const Term x = node.input(0).relabel({});
  const Bounds widths{0, 8 * static_cast<double>(size_of(x.type())) - 1};
  return x >> node.input(1).relabel({}).clamp(widths);
}

Term choose(const TfliteNode& node, Term condition) {
  const Encoding result = node.encoding();
  return condition.select(node.input(1).relabel(result.quantization),
                          node.input(2).relabel(result.quantization));
}

/// A condition with one axis chooses along the first.
Term select(const TfliteNode& node) {
  const Term condition = node.input(0);
  return choose(node, condition.rank() == 1 ? condition.along(0, std::max(node.input(1).rank(), 1))
                                            : condition);
}

Term select_v2(const TfliteNode& node) {
  return choose(node, node.input(0));
}

}  // namespace

std::vector<Rule> arithmetic_rules() {
  using namespace types;
  using Kind = BinaryKind;
  constexpr Types numbers = floats | quantized | indices;
  constexpr Types bits = quantized | i32 | u16 | u32;
  return {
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
      {"MUL", 8, numbers | u32 | complex, multiply, 0, check_activation},
      {"NOT_EQUAL", 4, numbers | boolean, compare<Kind::not_equal>},
      {"POW", 1, floats | i32, on_stored<Kind::power>},
      {"RIGHT_SHIFT", 1, bits, right_shift},
      {"SELECT", 4, all, select, 1},
      {"SELECT_V2", 2, all, select_v2, 1},
      {"SQUARED_DIFFERENCE", 2, floats | i8 | i32, squared_difference},
      {"SUB", 5, numbers, sum<Kind::subtract>, 0, check_activation},
  };
}

}  // namespace ulna::tflite
