#include "formats/onnx/operators/conversions.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "base/narrow_types.hpp"
#include "formats/onnx/rules.hpp"

namespace ulna::onnx {
namespace {

/// The layout of float32 or float64.
struct WideFormat {
  explicit WideFormat(DataType type)
      : bits(type == DataType::float64 ? DataType::int64 : DataType::int32),
        mantissa_bits(type == DataType::float64 ? 52 : 23),
        bias(type == DataType::float64 ? 1023 : 127) {}

  DataType bits;
  int mantissa_bits;
  int bias;
};

Term is_nan(Term x) {
  return x.apply(BinaryKind::not_equal, x);
}

/// The nearest code, with ties to even, as if there were no largest.
Term round_magnitude(Term magnitude, const NarrowFormat& format) {
  const WideFormat wide(magnitude.type());
  const int dropped = wide.mantissa_bits - format.mantissa_bits;
  const Term bits = magnitude.reinterpret({wide.bits});
  const Term is_odd = (bits >> bits.scalar(dropped)) & bits.scalar(1);
  const Term rounded = (bits + is_odd + (std::ldexp(1, dropped - 1) - 1)) >> bits.scalar(dropped);
  const Term normal = rounded - ((wide.bias - format.bias) << format.mantissa_bits);
  const Term steps = magnitude * std::ldexp(1, format.bias - 1 + format.mantissa_bits);
  return (magnitude < std::ldexp(1, 1 - format.bias))
      .select(steps.apply(UnaryKind::round).cast(wide.bits), normal);
}

Lower convert(NodeReader& reader, std::optional<DataType> to) {
  const std::optional<DataType> from = reader.carried(0);
  check_supported(from != DataType::complex64 && to != DataType::complex64,
                  "element type complex64");
  reader.gives(0, to);
  return [from, to, narrowing = Narrowing(reader)](const OnnxNode& node) {
    const DataType type = to ? *to : node.input(1).type();
    Term x = node.input(0);
    if (from == type) return x;
    if (from == DataType::string) {
      const DataType parsed = is_integer(type) ? type : DataType::float64;
      x = x.apply(op::Text{TextKind::parse}, {}, Encoding{parsed});
    } else {
      x = decode(x, from);
    }
    if (type == DataType::string) return x.apply(op::Text{TextKind::format});
    if (is_minifloat(type)) return narrowing.encode(x, type);
    if (!is_narrow_integer(type)) return x.cast(type);
    const Term whole = x.cast(DataType::int32);
    const Term wrapped = wrap(whole, type);
    if (!is_float(x.type())) return wrapped;
    // A float that is out of range has no defined result. ONNX's tests expect 0.
    return wrapped.cast(whole.type()).equals(whole).select(wrapped, wrapped.scalar(0));
  };
}

Lower cast(NodeReader& reader) {
  return convert(reader, any_type(ElementType{reader.integer("to")}));
}

Lower cast_like(NodeReader& reader) {
  return convert(reader, reader.carried(1));
}

Lower bit_cast(NodeReader& reader) {
  const DataType type = any_type(ElementType{reader.integer("to")});
  for (const DataType side : {reader.carried(0).value_or(type), type}) {
    const bool fills_bytes =
        is_narrow(side) ? narrow_format(side).bits == 8 : side != DataType::string;
    check_supported(fills_bytes, "element type {}", side);
  }
  reader.gives(0, type);
  return [type](const OnnxNode& node) {
    const Term x = node.input(0);
    if (type == DataType::boolean && size_of(x.type()) == 1) return x.cast(type);
    return x.reinterpret({storage_type(type)});
  };
}

}  // namespace

Term decode(Term x, std::optional<DataType> carried) {
  if (!x || !carried || !is_minifloat(*carried)) return x;
  std::vector<float> values(256);
  for (int code = 0; code < 256; ++code)
    values[code] = static_cast<float>(narrow_value(*carried, static_cast<uint8_t>(code)));
  return x.constant(Tensor({256}, values)).gather(0, x.cast(DataType::int32));
}

Term wrap(Term x, DataType type) {
  const NarrowFormat& format = narrow_format(type);
  const Term low =
      x.apply(BinaryKind::bitwise_and, (1 << format.bits) - 1).cast(storage_type(type));
  if (!format.is_signed) return low;
  return low.apply(BinaryKind::bitwise_xor, format.sign_bit()) - format.sign_bit();
}

Narrowing::Narrowing(NodeReader& reader)
    : saturates_(reader.flag("saturate", true)),
      saturates_infinity_(reader.version() >= 24),
      direction_(reader.choice<Direction>(
          "round_mode",
          {{"up", Direction::up}, {"down", Direction::down}, {"nearest", Direction::nearest}})) {}

Term Narrowing::encode(Term x, DataType type) const {
  if (type == DataType::float8_e8m0fnu) return encode_exponent(x);
  const NarrowFormat& format = narrow_format(type);
  if (x.type() != DataType::float64) x = x.cast(DataType::float32);
  const Term magnitude = x.apply(UnaryKind::abs);
  Term code = round_magnitude(magnitude, format);

  // A type without NaN always saturates.
  const int nan = format.nan.value_or(format.largest);
  const int beyond = saturates_ ? format.largest : format.infinity.value_or(nan);
  code = (code > format.largest).select(code.scalar(beyond), code);
  const bool has_one_zero = nan == format.sign_bit();
  if (has_one_zero && !saturates_infinity_)
    code = magnitude.equals(HUGE_VAL).select(code.scalar(nan), code);
  code = is_nan(x).select(code.scalar(nan), code);

  Term is_negative = x.reinterpret({code.type()}) < 0;
  if (has_one_zero) is_negative = is_negative & (code > 0);
  return is_negative.select(code.apply(BinaryKind::bitwise_or, format.sign_bit()), code)
      .cast(DataType::uint8);
}

Term Narrowing::encode_exponent(Term x) const {
  const NarrowFormat& format = narrow_format(DataType::float8_e8m0fnu);
  const WideFormat wide(DataType::float64);
  const double unit = std::ldexp(1, wide.mantissa_bits);
  const double carry = direction_ == Direction::up        ? unit - 1
                       : direction_ == Direction::nearest ? unit / 2
                                                          : 0;
  const Term bits = x.cast(DataType::float64).apply(UnaryKind::abs).reinterpret({wide.bits});
  const Term code = ((bits + carry) >> bits.scalar(wide.mantissa_bits)) - (wide.bias - format.bias);
  const Term clamped = code.clamp({0, static_cast<double>(format.largest)});
  const Term nan = code.scalar(format.largest + 1);
  return is_nan(x)
      .select(nan, saturates_ ? clamped : code.equals(clamped).select(code, nan))
      .cast(DataType::uint8);
}

std::vector<Rule> conversion_rules() {
  return {
      Rule{"BitCast", 26, takes(1), bit_cast}.except("Types of whole bytes"),
      {"Cast", 6, takes(1), cast},
      {"CastLike", 15, takes(2), cast_like},
  };
}

}  // namespace ulna::onnx
