#include <algorithm>
#include <array>
#include <cmath>

#include "formats/common/accumulator.hpp"
#include "formats/tflite/operators/recurrent.hpp"
#include "formats/tflite/operators/tables.hpp"
#include "graph/axes.hpp"
#include "ops/fixed_point/functions.hpp"

// The fully integer LSTM and SVDF. Their products with the input are ordinary ones. What depends on
// the state always rounds as LiteRT does.

namespace ulna::tflite {
namespace {

/// The first four intermediates are the gates before layer norm.
constexpr size_t hidden_intermediate = 4;

const Quantization& quantization_of(const Declaration* tensor) {
  check_model(tensor != nullptr, "an operand is missing");
  require_quantized(Encoding::of(tensor->info));
  return tensor->info.quantization;
}

float scale_of(const TfliteNode& node, int input) {
  return quantization_of(node.source.input(input)).scale();
}

/// Input `index`, which must be of `type` and `shape`, as stored values.
Term stored_input(const TfliteNode& node, int index, DataType type, const Shape& shape) {
  const Term x = node.input(index).relabel({});
  const TensorInfo expected{type, shape};
  check_model(x.info() == expected, "input {} is {}, but should be {}", index, x.info(), expected);
  return x;
}

/// The same, or zeros if it is omitted.
Term stored_or_zeros(const TfliteNode& node, int index, DataType type, const Shape& shape) {
  if (node.has_input(index)) return stored_input(node, index, type, shape);
  return node.scalar(type, 0).broadcast(shape);
}

op::QuantizedLstm lstm_attributes(const TfliteNode& node) {
  const LstmInputs at;
  const Quantization& inner = quantization_of(node.source.intermediates[hidden_intermediate]);
  const auto clip = [&](std::string_view name, float step, float most) {
    const float steps = std::min(node.settings.real(name) / step, most);
    return steps >= 1 ? static_cast<int32_t>(steps) : 0;
  };
  op::QuantizedLstm lstm{.coupled = !node.has_input(at.weights(input_gate)),
                         .normalizes = node.has_input(at.norm(forget_gate)),
                         .inner_multiplier = static_cast<float>(0x1p-30 / inner.scale()),
                         .inner_zero_point = inner.zero_point(),
                         .cell_clip = clip("cell_clip", scale_of(node, at.cell()), INT16_MAX)};
  if (node.has_input(at.projection())) {
    // Before a projection, LiteRT takes this zero point with the opposite sign.
    lstm.inner_zero_point *= -1;
    lstm.projection_multiplier =
        scale_of(node, at.projection()) * inner.scale() / scale_of(node, at.hidden);
    lstm.projection_clip =
        clip("projection_clip", quantization_of(&node.declared_output()).scale(), INT8_MAX);
  }
  return lstm;
}

/// The rows of multipliers that `op::QuantizedLstm` takes.
std::array<double, 16> gate_multipliers(const TfliteNode& node, const op::QuantizedLstm& lstm) {
  const LstmInputs at;
  const auto scale = [&](int index) { return scale_of(node, index); };
  const int cell_exponent = fixed_point::near_power_of_two(scale(at.cell())).value_or(0);
  std::array<double, 16> rows{};
  for (const Gate gate : all_gates) {
    if (gate == input_gate && lstm.coupled) continue;
    const float step =
        lstm.normalizes ? quantization_of(node.source.intermediates[gate]).scale() : 0x1p-12F;
    const std::span row = std::span(rows).subspan(4 * gate);
    row[0] = scale(at.weights(gate)) * scale(0) / step;
    row[1] = scale(at.recurrent(gate)) * scale(at.hidden) / step;
    if (node.has_input(at.peephole(gate)))
      row[2] = std::ldexp(double{scale(at.peephole(gate))}, cell_exponent) / step;
    if (lstm.normalizes) row[3] = scale(at.norm(gate));
  }
  return rows;
}

}  // namespace

void check_integer_lstm(const Operator& source) {
  check_supported(source.intermediates.size() == hidden_intermediate + 1,
                  "an integer cell with {} intermediates, where Ulna takes 5",
                  source.intermediates.size());
  check_supported(!source.settings.flag("diagonal"), "an integer cell with diagonal weights");
}

Term integer_lstm(const TfliteNode& node, Term steps) {
  using enum DataType;
  const LstmInputs at;
  const op::QuantizedLstm lstm = lstm_attributes(node);
  const Shape recurrent = node.input(at.recurrent(output_gate)).shape();
  lower::require_rank(recurrent, 2, "the recurrent weights");
  const int64_t batch = steps.extent(1);
  const int64_t units = recurrent[0];
  const int64_t width = recurrent[1];

  const auto stacked = [&](int (LstmInputs::*index_of)(Gate) const, DataType type, Shape shape) {
    std::vector<Term> parts(all_gates.size());
    for (const Gate gate : all_gates) {
      parts[gate] = stored_or_zeros(node, (at.*index_of)(gate), type, shape);
    }
    return concat(parts, 0);
  };
  const Term biases = stacked(&LstmInputs::bias, int32, {units});
  const Term weights = stacked(&LstmInputs::weights, int8, {units, steps.extent(2)});
  const Term sums = lower::Accumulator(op::MatMul{.transposed_b = true}, steps, weights)
                        .sums(lstm.normalizes ? Term() : biases);
  const bool projects = node.has_input(at.projection());
  const std::vector<Term> results =
      sums.clamp({INT32_MIN, INT32_MAX})
          .cast(int32)
          .apply_all(
              lstm,
              {state_input(node, at.hidden, batch, width),
               state_input(node, at.cell(), batch, units),
               stacked(&LstmInputs::recurrent, int8, recurrent),
               stacked(&LstmInputs::peephole, int16, {units}),
               stacked(&LstmInputs::norm, int16, {units}), biases,
               node.term(node.builder().reals({float32, {4, 4}}, gate_multipliers(node, lstm))),
               projects ? stored_input(node, at.projection(), int8, {width, units}) : Term(),
               projects ? stored_or_zeros(node, at.projection_bias(), int32, {width}) : Term()},
              node.encoding());
  node.update(at.hidden, results[1]);
  node.update(at.cell(), results[2]);
  return results[0];
}

Term integer_svdf(const TfliteNode& node) {
  using enum DataType;
  const SvdfSizes sizes(node);
  const Term x = node.input(0);
  const Term weights = stored_input(node, 1, int8, {sizes.filters, x.extent(1)});
  const Term features = lower::apply_without_wrapping(op::MatMul{true, {}, Rounding::fixed_point},
                                                      x, weights.relabel({scale_of(node, 1), 0}),
                                                      {}, Encoding{int16, {scale_of(node, 4), 0}});
  // LiteRT doesn't apply the activation here: the output's range stands for it.
  return filter_history(node, sizes, op::QuantizedSvdf{},
                        {node.input(2), stored_or_zeros(node, 3, int32, {sizes.units}), features});
}

}  // namespace ulna::tflite
