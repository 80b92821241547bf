#include "formats/tflite/node.hpp"
#include "formats/tflite/operators/complex.hpp"

namespace ulna::tflite {
namespace {

Term cast(const TfliteNode& node) {
  const Term x = node.input(0);
  const bool gives_complex = is_complex(node.declared_output());
  if (is_complex(node.declared_input(0)))
    return gives_complex ? x : Complex(x).real().cast(node.encoding().type);
  return gives_complex ? Complex::of(x.cast(DataType::float32)) : x.cast(node.encoding().type);
}

Term bitcast(const TfliteNode& node) {
  const Term x = node.input(0).relabel({});
  const Encoding result{node.encoding().type};
  if (size_of(x.type()) == size_of(result.type)) return x.reinterpret(result);
  return x.apply(op::Bitcast{}, {}, result);
}

/// Input 0 with its declared quantisation, whatever its width.
Term quantized_input(const TfliteNode& node) {
  return node.input(0).relabel(node.declared_input(0).info.quantization);
}

Term dequantize(const TfliteNode& node) {
  return to_real(quantized_input(node)).cast(node.encoding().type);
}

Term quantize(const TfliteNode& node) {
  const Term x = quantized_input(node);
  const Encoding result = Encoding::of(node.declared_output().info);
  if (is_float(x.type())) return to_real(x).apply(op::Quantize{Rounding::fixed_point}, {}, result);
  return x.apply(op::Rescale{{}, Rounding::fixed_point}, {}, result);
}

/// The reader has already made the constant dense.
Term densify(const TfliteNode& node) {
  return node.input(0);
}

/// Rounds to a grid of 2^bits steps from `min` to `max`, moved so that it passes through 0.
Term fake_quant(const TfliteNode& node) {
  const float least = node.settings.real("min");
  const auto steps = static_cast<float>((1 << node.settings.integer("bits")) - 1);
  const float scale = (node.settings.real("max") - least) / steps;
  const float zero_point = std::round(std::clamp(-least / scale, 0.0F, steps));
  const float lowest = -zero_point * scale;
  const Term x = node.input(0).clamp({lowest, (steps - zero_point) * scale});
  return ((x - lowest) * (1 / scale) + 0.5).apply(UnaryKind::floor) * scale + lowest;
}

void check_fake_quant(const Operator& source) {
  const Settings& settings = source.settings;
  check_supported(!settings.flag("narrow"), "a narrow range");
  check_model(settings.integer("bits") >= 2 && settings.integer("bits") <= 16 &&
                  settings.real("min") < settings.real("max"),
              "it needs from 2 to 16 bits, and a minimum below its maximum");
}

}  // namespace

std::vector<Rule> conversion_rules() {
  using namespace types;
  return {
      {"BITCAST", 1, f32 | quantized | indices | u16 | u32, bitcast},
      {"CAST", 10, all, cast},
      {"DENSIFY", 1, floats | i8, densify},
      {"DEQUANTIZE", 10, f16 | quantized, dequantize},
      {"FAKE_QUANT", 2, f32, fake_quant, 0, check_fake_quant},
      {"QUANTIZE", 6, f32 | quantized | i32, quantize},
  };
}

}  // namespace ulna::tflite
