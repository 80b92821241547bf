#include "base/data_type.hpp"
#include "formats/tflite/call.hpp"

namespace ulna::tflite {
namespace {

void cast(Call& call) {
  check_supported(call.declared_output().kind == Declaration::Kind::plain,
                  "is not implemented for complex results");
  call.set_output(call.b.cast(call.input(0), call.encoding().type));
}

/// Between types of different widths, the last axis counts the parts of the wider.
void bitcast(Call& call) {
  Builder& b = call.b;
  const ValueId x = b.relabel(call.input(0), {});
  const DataType type = call.encoding().type;
  const auto from = static_cast<int64_t>(size_of(b.type(x)));
  const auto to = static_cast<int64_t>(size_of(type));
  Shape shape = b.shape(x);
  if (from == to) {
    call.set_output(b.add(op::Reshape{shape}, {x}, Encoding{type}));
    return;
  }
  check_supported(type != DataType::boolean, "can't make booleans of other types");
  if (from > to) {
    shape.push_back(from / to);
  } else {
    check_model(shape.back() == to / from, "{} can't be read as {}", b.info(x), type);
    shape.erase(shape.rank() - 1);
  }
  const auto copy = [](const Context& /*context*/, std::span<const Tensor> in,
                       std::span<const Tensor> out) {
    std::ranges::copy(in[0].bytes(), out[0].mutable_bytes().begin());
  };
  call.set_output(b.on_host("bitcast", {x}, {{type, shape}}, copy).front());
}

/// Input 0 with its declared quantisation, whatever its width.
ValueId quantized_input(Call& call) {
  return call.b.relabel(call.input(0), call.declared_input(0).info.quantization);
}

void dequantize(Call& call) {
  call.set_output(call.b.cast(to_real(call.b, quantized_input(call)), call.encoding().type));
}

void quantize(Call& call) {
  Builder& b = call.b;
  const ValueId x = quantized_input(call);
  const Encoding result = Encoding::of(call.declared_output().info);
  if (is_float(b.type(x))) {
    call.set_output(b.add(op::Quantize{Rounding::fixed_point}, {to_real(b, x)}, result));
  } else {
    call.set_output(b.add(op::Rescale{{}, Rounding::fixed_point}, {x}, result));
  }
}

/// The reader has already made the constant dense.
void densify(Call& call) {
  call.set_output(call.input(0));
}

/// Rounds to a grid of 2^bits steps from `min` to `max`, moved so that it passes through 0.
void fake_quant(Call& call) {
  Builder& b = call.b;
  const float least = call.settings.real("min");
  const auto steps = static_cast<float>((1 << call.settings.integer("bits")) - 1);
  const float scale = (call.settings.real("max") - least) / steps;
  const float zero_point = std::round(std::clamp(-least / scale, 0.0F, steps));
  const float lowest = -zero_point * scale;
  ValueId x = b.clamp(call.input(0), {lowest, (steps - zero_point) * scale});
  x = b.binary(BinaryKind::multiply, b.binary(BinaryKind::subtract, x, lowest), 1 / scale);
  x = b.unary(UnaryKind::floor, b.binary(BinaryKind::add, x, 0.5));
  call.set_output(b.binary(BinaryKind::add, b.binary(BinaryKind::multiply, x, scale), lowest));
}

void check_fake_quant(const Operator& node) {
  const Settings& settings = node.settings;
  check_supported(!settings.flag("narrow"), "a narrow range");
  check_model(settings.integer("bits") >= 2 && settings.integer("bits") <= 16 &&
                  settings.real("min") < settings.real("max"),
              "it needs from 2 to 16 bits, and a minimum below its maximum");
}

}  // namespace

std::span<const Rule> conversion_rules() {
  using namespace types;
  static constexpr Rule rules[] = {
      {"BITCAST", 1, f32 | quantized | indices | u16 | u32, bitcast},
      {"CAST", 10, any, cast},
      {"DENSIFY", 1, floats | i8, densify},
      {"DEQUANTIZE", 10, f16 | quantized, dequantize},
      {"FAKE_QUANT", 2, f32, fake_quant, 0, check_fake_quant},
      {"QUANTIZE", 6, f32 | quantized | i32, quantize},
  };
  return rules;
}

}  // namespace ulna::tflite
