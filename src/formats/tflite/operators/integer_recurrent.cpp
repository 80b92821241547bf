#include <algorithm>

#include "formats/common/accumulator.hpp"
#include "formats/common/axes.hpp"
#include "formats/tflite/operators/recurrent.hpp"
#include "formats/tflite/operators/tables.hpp"
#include "ops/fixed_point/functions.hpp"
#include "ops/fixed_point/recurrent.hpp"

// The fully integer LSTM and SVDF. Their products with the input are core operators. What depends
// on the state is host code, which always rounds as LiteRT does.

namespace ulna::tflite {
namespace {

using fixed_point::quantize_multiplier;

/// The first four intermediates are the gates before layer norm.
constexpr size_t hidden_intermediate = 4;

const Quantization& quantization_of(const Declaration* tensor) {
  check_model(tensor != nullptr, "an operand is missing");
  require_quantized(Encoding::of(tensor->info));
  return tensor->info.quantization;
}

/// Input `index`, which must be of `type` and `shape`, as stored values.
ValueId stored_input(Call& call, int index, DataType type, const Shape& shape) {
  const ValueId x = call.b.relabel(call.input(index), {});
  const TensorInfo expected{type, shape};
  check_model(call.b.info(x) == expected, "input {} is {}, but should be {}", index, call.b.info(x),
              expected);
  return x;
}

/// The same, or zeros if it is omitted.
ValueId stored_or_zeros(Call& call, int index, DataType type, const Shape& shape) {
  if (call.has_input(index)) return stored_input(call, index, type, shape);
  return call.b.broadcast(call.b.scalar({type}, 0), shape);
}

fixed_point::Lstm lstm_parameters(const Call& call) {
  const Operator& node = call.node;
  const LstmInputs at;
  const auto scale = [&](int index) { return quantization_of(node.input(index)).scale(); };
  const Quantization& inner = quantization_of(node.intermediates[hidden_intermediate]);
  const auto clip = [&](std::string_view name, float step, float most) {
    const float steps = std::min(call.settings.real(name) / step, most);
    return steps >= 1 ? static_cast<int32_t>(steps) : 0;
  };

  fixed_point::Lstm lstm;
  lstm.coupled = !call.has_input(at.weights(input_gate));
  lstm.normalizes = call.has_input(at.norm(forget_gate));
  lstm.projects = call.has_input(at.projection());
  lstm.cell_exponent = fixed_point::near_power_of_two(scale(at.cell())).value_or(0);
  check_supported(lstm.cell_exponent >= -15 && lstm.cell_exponent <= -9,
                  "the cell state's scale must be a power of two from 2^-15 to 2^-9");
  for (const Gate gate : all_gates) {
    if (gate == input_gate && lstm.coupled) continue;
    const float step =
        lstm.normalizes ? quantization_of(node.intermediates[gate]).scale() : 0x1p-12F;
    auto& rescales = lstm.gates[gate];
    rescales.input = quantize_multiplier(scale(at.weights(gate)) * scale(0) / step);
    rescales.recurrent = quantize_multiplier(scale(at.recurrent(gate)) * scale(at.hidden) / step);
    if (call.has_input(at.peephole(gate))) {
      const double unit = std::ldexp(double{scale(at.peephole(gate))}, lstm.cell_exponent);
      rescales.peephole = quantize_multiplier(static_cast<float>(unit / step));
    }
    if (lstm.normalizes) {
      rescales.norm = quantize_multiplier(scale(at.norm(gate)) * 0x1p12);
      rescales.least_variance =
          static_cast<int32_t>(std::clamp(10000 * scale(at.norm(gate)), 1.0F, 0x1p30F));
    }
  }
  lstm.cell_clip = clip("cell_clip", scale(at.cell()), INT16_MAX);
  lstm.inner = quantize_multiplier(static_cast<float>(0x1p-30 / inner.scale()));
  // Before a projection, LiteRT takes this zero point with the opposite sign.
  lstm.inner_zero_point = lstm.projects ? -inner.zero_point() : inner.zero_point();
  lstm.hidden_zero_point = quantization_of(node.input(at.hidden)).zero_point();
  if (lstm.projects) {
    lstm.projection =
        quantize_multiplier(scale(at.projection()) * inner.scale() / scale(at.hidden));
    lstm.projection_clip =
        clip("projection_clip", quantization_of(&call.declared_output()).scale(), INT8_MAX);
  }
  return lstm;
}

}  // namespace

void check_integer_lstm(const Operator& node) {
  check_supported(node.intermediates.size() == hidden_intermediate + 1,
                  "an integer cell with {} intermediates, where Ulna takes 5",
                  node.intermediates.size());
  check_supported(!node.settings.flag("diagonal"), "an integer cell with diagonal weights");
}

ValueId integer_lstm(Call& call, ValueId steps) {
  using enum DataType;
  Builder& b = call.b;
  const LstmInputs at;
  const fixed_point::Lstm lstm = lstm_parameters(call);
  const Shape recurrent = b.shape(call.input(at.recurrent(output_gate)));
  lower::require_rank(recurrent, 2, "the recurrent weights");
  const int64_t batch = b.shape(steps)[1];
  const int64_t units = recurrent[0];
  const int64_t width = recurrent[1];
  check_model(units > 0 && (lstm.projects || width == units),
              "recurrent weights {} need a projection", recurrent);
  check_supported(std::max(units, width) <= fixed_point::Lstm::widest,
                  "is implemented for up to {} units", fixed_point::Lstm::widest);

  const auto stacked = [&](int (LstmInputs::*index_of)(Gate) const, DataType type, Shape shape) {
    ValueIds parts(all_gates.size());
    for (const Gate gate : all_gates) {
      parts[gate] = stored_or_zeros(call, (at.*index_of)(gate), type, shape);
    }
    return b.concat(std::move(parts), 0);
  };
  const ValueId biases = stacked(&LstmInputs::bias, int32, {units});
  const ValueId weights = stacked(&LstmInputs::weights, int8, {units, b.shape(steps)[2]});
  const ValueId sums = lower::Accumulator(b, op::MatMul{.transposed_b = true}, steps, weights)
                           .sums(lstm.normalizes ? std::nullopt : std::optional(biases));
  const ValueId hidden = state_input(call, at.hidden, batch, width);
  const ValueId cell = state_input(call, at.cell(), batch, units);
  check_supported(b.type(hidden) == int8 && b.type(cell) == int16,
                  "is implemented for an int8 hidden state and an int16 cell state");

  const int64_t projected = lstm.projects ? width : 1;
  ValueIds inputs{
      b.cast(b.clamp(sums, {INT32_MIN, INT32_MAX}), int32),
      hidden,
      cell,
      stacked(&LstmInputs::recurrent, int8, recurrent),
      stacked(&LstmInputs::peephole, int16, {units}),
      stacked(&LstmInputs::norm, int16, {units}),
      biases,
      stored_or_zeros(call, at.projection(), int8, {projected, units}),
      stored_or_zeros(call, lstm.projects ? at.projection_bias() : -1, int32, {projected})};
  const TensorInfo outputs{int8, {b.shape(steps)[0], batch, width}, call.encoding().quantization};
  const ValueIds results =
      b.on_host("integer_lstm", std::move(inputs), {outputs, b.info(hidden), b.info(cell)}, lstm);
  call.update(at.hidden, results[1]);
  call.update(at.cell(), results[2]);
  return results[0];
}

void integer_svdf(Call& call) {
  using enum DataType;
  Builder& b = call.b;
  const SvdfSizes sizes(call);
  const Quantization& output = quantization_of(&call.declared_output());
  const auto scale = [&](int index) { return quantization_of(call.node.input(index)).scale(); };

  const ValueId x = call.input(0);
  const ValueId weights = stored_input(call, 1, int8, {sizes.filters, b.shape(x)[1]});
  const ValueId features = lower::add_without_wrapping(
      b, op::MatMul{true, {}, Rounding::fixed_point}, {x, b.relabel(weights, {scale(1), 0})},
      Encoding{int16, {scale(4), 0}});

  // LiteRT doesn't apply the activation here: the output's range stands for it.
  const fixed_point::Svdf svdf{quantize_multiplier(double{scale(4)} * scale(2) / output.scale()),
                               output.zero_point()};
  const TensorInfo result{int8, {sizes.batch, sizes.units}, output};
  call.set_output(b.on_host(
      "integer_svdf",
      {remember(call, sizes, features), stored_input(call, 2, int16, {sizes.filters, sizes.memory}),
       stored_or_zeros(call, 3, int32, {sizes.units})},
      {result}, svdf)[0]);
}

}  // namespace ulna::tflite
