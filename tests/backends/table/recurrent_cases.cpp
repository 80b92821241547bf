#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "graph/term.hpp"
#include "ops/support/cell.hpp"
#include "tests/backends/table/cases.hpp"

// Recurrent layers, in floats and in integers.

namespace ulna::test {
namespace {

using op::CellFunction;

op::CellActivation any_activation(Draw& draw, CellFunction usual) {
  if (draw.chance(0.7)) return {usual};
  // The jump of a thresholded ReLU would magnify a difference in the last bit, unless it is at 0.
  const auto function = static_cast<CellFunction>(draw.between(0, 10));
  return {function, function == CellFunction::thresholded_relu ? 0 : 0.25F, 0.75F};
}

op::Recurrence any_recurrence(Draw& draw) {
  const int64_t direction = draw.between(0, 2);
  return {.reverse = direction == 1,
          .bidirectional = direction == 2,
          .has_lengths = draw.chance(),
          .clip = draw.chance(0.2) ? 0.75F : HUGE_VALF,
          .activation = any_activation(draw, CellFunction::tanh),
          .quantized = draw.chance(0.25)};
}

/// Small enough that errors don't grow from step to step.
Term any_cell_matrix(Draw& draw, const Shape& shape, bool quantized) {
  const float size = 1 / std::sqrt(static_cast<float>(shape.back()));
  if (quantized) {
    const DataType type = draw.byte_type();
    std::vector<float> scales;
    std::vector<int32_t> zero_points;
    for (int64_t row = 0; row < shape[0]; ++row) {
      scales.push_back(draw.real(0.5F, 1) * size / 128);
      zero_points.push_back(static_cast<int32_t>(draw.between(0, 2)) +
                            (type == DataType::uint8 ? 127 : 0));
    }
    return {draw, draw.weights(shape, {type, {scales, zero_points, 0}})};
  }
  const Term matrix(draw, draw.chance(0.2) ? draw.floats(shape) : draw.weights(shape));
  if (!matrix.is_constant() || draw.chance(0.7)) return matrix * size;
  return (matrix * size).cast(draw.one_of({DataType::float16, DataType::bfloat16})).widen();
}

/// All of a node's results in one tensor.
ValueId joined_results(Draw& draw, const ValueIds& results) {
  std::vector<Term> parts;
  for (const ValueId result : results) {
    const Term part = Term(draw, result).relabel({}).flatten();
    parts.push_back(part.type() == DataType::int16
                        ? part.apply(op::Bitcast{}, {}, Encoding{DataType::int8}).flatten()
                        : part);
  }
  return concat(parts, 0);
}

template <class Kind>
ValueId add_cell(Draw& draw, const Kind& op) {
  const op::Cell cell(op);
  const op::Cell::Operands& at = cell.operands;
  // A state that is rounded must be the given one: a difference in its last bit can move a
  // rounding.
  const bool rounds = cell.recurrence.precision != op::InputPrecision::floats;
  const int64_t steps = rounds ? 1 : draw.between(1, 5);
  const int64_t batch = draw.one_of({1, 1, 1, 2, 3, 5, 9, 53});
  const int64_t units = std::max<int64_t>(draw.channels(), cell.lstm.normalizes ? 8 : 1);
  const int64_t outputs = cell.lstm.projects ? draw.channels() : units;
  const int64_t ways = cell.directions();
  const int64_t rows = ways * cell.gates.count * units;
  const bool quantized = cell.recurrence.quantized;

  ValueIds inputs{
      draw.floats({steps, batch, rows}),
      cell.lstm.diagonal ? draw.weights({rows}) : any_cell_matrix(draw, {rows, outputs}, quantized),
      draw.floats({batch, ways * outputs})};
  if (at.cell != op::Cell::absent) inputs.push_back(draw.floats({batch, ways * units}));
  if (at.bias != op::Cell::absent) inputs.push_back(draw.weights({ways * units}));
  for (const int index : {at.peepholes, at.norm_scales, at.norm_biases}) {
    if (index != op::Cell::absent) inputs.push_back(draw.weights({rows}));
  }
  if (cell.lstm.projects) {
    inputs.push_back(any_cell_matrix(draw, {ways * outputs, units}, quantized));
    inputs.push_back(draw.weights({ways * outputs}));
  }
  if (cell.recurrence.has_lengths) {
    Values lengths(batch);
    for (double& length : lengths) length = static_cast<double>(draw.between(0, steps));
    inputs.push_back(draw.constant(tensor({DataType::int32}, {batch}, lengths)));
  }
  return joined_results(draw, draw.add_all(op, inputs));
}

ValueId rnn(Draw& draw) {
  return add_cell(draw, op::Rnn{any_recurrence(draw)});
}

ValueId gru(Draw& draw) {
  return add_cell(draw, op::Gru{any_recurrence(draw), any_activation(draw, CellFunction::sigmoid),
                                draw.chance()});
}

ValueId lstm(Draw& draw) {
  const auto bounds = [&] { return draw.chance() ? Bounds{-0.5, 0.5} : Bounds{}; };
  op::Lstm op{.recurrence = any_recurrence(draw),
              .cell_bounds = bounds(),
              .gates = static_cast<op::LstmGates>(draw.between(0, 3)),
              .gate = any_activation(draw, CellFunction::sigmoid),
              .output = any_activation(draw, CellFunction::tanh),
              .has_peepholes = draw.chance(0.3),
              .normalizes = draw.chance(0.3),
              .projects = draw.chance(0.3),
              .projection_bounds = bounds()};
  op.diagonal = !op.projects && !op.recurrence.quantized && draw.chance(0.2);
  return add_cell(draw, op);
}

ValueId rounded_state(Draw& draw) {
  using enum op::InputPrecision;
  op::Recurrence recurrence = any_recurrence(draw);
  recurrence.quantized = true;
  recurrence.precision = draw.one_of({int8_rows, asymmetric_int8_rows});
  return add_cell(draw, op::Lstm{recurrence});
}

/// A constant of int16 or int32, with values up to about `256 * factor`.
Term large_values(Draw& draw, const Shape& shape, DataType type, double factor) {
  return (Term(draw, draw.weights(shape)) * (256 * factor)).cast(type);
}

ValueId quantized_lstm(Draw& draw) {
  using enum DataType;
  const int64_t batch = draw.one_of({1, 1, 2, 5, 14});
  const int64_t units = draw.channels();
  const bool projects = draw.chance(0.4);
  const int64_t outputs = projects ? draw.channels() : units;
  // Some of these saturate every sum.
  const float gain = draw.one_of({1.0F, 1.0F, 1.0F, 300.0F, 1e5F});
  const op::QuantizedLstm op{.coupled = draw.chance(0.3),
                             .normalizes = draw.chance(0.4),
                             .inner_multiplier = draw.real(1e-7F, 2e-7F),
                             .inner_zero_point = draw.one_of({0, -7, 128, -128}),
                             .projection_multiplier = draw.real(1e-4F, 3e-3F) * gain,
                             .cell_clip = draw.one_of({0, 0, 3000, 40000}),
                             .projection_clip = draw.one_of({0, 0, 90, 200})};
  Values multipliers;
  for (int gate = 0; gate < 4; ++gate) {
    for (const float most : {0.5F * gain, 0.2F * gain, gate == 2 ? 0 : 1e-5F, 1e-4F * gain})
      multipliers.push_back(draw.real(0.2F, 1) * most);
  }
  const double bias_size = draw.one_of({100.0, 0x1p23});
  const Encoding cell{int16, {std::ldexp(1.0F, static_cast<int>(draw.between(-15, -9))), 0}};
  ValueIds inputs{large_values(draw, {draw.between(1, 4), batch, 4 * units}, int32, 200),
                  draw.tensor({batch, outputs}, draw.quantized(int8, 0.01F)),
                  large_values(draw, {batch, units}, int16, 128).relabel(cell.quantization),
                  draw.weights({4 * units, outputs}, {int8}),
                  large_values(draw, {4 * units}, int16, 128),
                  large_values(draw, {4 * units}, int16, 128),
                  large_values(draw, {4 * units}, int32, bias_size),
                  draw.constant(test::floats({4, 4}, multipliers))};
  if (projects) {
    inputs.push_back(draw.weights({outputs, units}, {int8}));
    inputs.push_back(large_values(draw, {outputs}, int32, bias_size));
  }
  return joined_results(draw, draw.add_all(op, inputs));
}

ValueId svdf(Draw& draw) {
  using enum DataType;
  const int64_t batch = draw.between(1, 3);
  const int64_t units = draw.channels();
  const int64_t rank = draw.between(1, 3);
  const Shape history{batch, units, rank * draw.between(1, 20)};
  const Shape weights{units, history[2]};
  const Shape features{batch, units * rank};
  if (draw.chance()) {
    return joined_results(draw,
                          draw.add_all(op::Svdf{}, {draw.floats(history), draw.weights(weights),
                                                    draw.weights({units}), draw.floats(features)}));
  }
  const double size = draw.one_of({8, 128});
  const auto shorts = [&](const Shape& shape) {
    return large_values(draw, shape, int16, size).relabel({1e-4F, 0});
  };
  ValueIds inputs{shorts(history), shorts(weights), draw.tensor({units}, {int32})};
  if (draw.chance(0.8)) inputs.push_back(shorts(features));
  const Encoding result = draw.quantized(int8, static_cast<float>(size * size / 4e4));
  return joined_results(draw, draw.add_all(op::QuantizedSvdf{}, inputs, result));
}

constexpr std::array recurrent_table{
    Case{"rnn", 24, rnn},
    Case{"gru", 36, gru},
    Case{"lstm", 60, lstm},
    Case{"rounded_state", 16, rounded_state},
    Case{"quantized_lstm", 60, quantized_lstm},
    Case{"svdf", 24, svdf},
};

}  // namespace

std::span<const Case> recurrent_cases() {
  return recurrent_table;
}

}  // namespace ulna::test
