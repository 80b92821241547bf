#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include <ulna/backend/elements.hpp>
#include <ulna/backend/ops/recurrent.hpp>

#include "base/arithmetic.hpp"
#include "ops/definition.hpp"
#include "ops/support/cell.hpp"
#include "ops/support/history.hpp"
#include "ops/support/scalar.hpp"

namespace ulna::op {
namespace {

// ---- Shapes ----

void check_cell_attributes(const Cell& cell, DataType type) {
  const Recurrence& recurrence = cell.recurrence;
  check_model(!recurrence.reverse || !recurrence.bidirectional,
              "it can't be both reversed and bidirectional");
  check_model(recurrence.clip >= 0, "its clip is {}, but must not be negative", recurrence.clip);
  check_model(recurrence.precision == InputPrecision::floats ||
                  (recurrence.quantized && recurrence.precision != InputPrecision::int8_blocks),
              "only whole rows of its state can be rounded, and only for quantised weights");
  check_model(!cell.lstm.diagonal || (!cell.lstm.projects && !recurrence.quantized),
              "diagonal weights must be floats, with no projection");
  for (const CellActivation& given :
       {recurrence.activation, cell.gate_activation, cell.lstm.output}) {
    if (given.function == CellFunction::clamp) check_bounds({given.alpha, given.beta}, type);
  }
  check_bounds(cell.lstm.cell_bounds, type);
  check_bounds(cell.lstm.projection_bounds, type);
}

Results infer_cell(const Cell& cell, const Inputs& in) {
  const Cell::Operands& at = cell.operands;
  in.expect(at.count);
  check_type(in[0], is_float(in[0].type));
  check_cell_attributes(cell, in[0].type);
  check_rank(in[0], 3);
  check_rank(in[2], 2);
  const Extent steps = in[0].shape[0];
  const Extent batch = in[0].shape[1];
  const int64_t directions = cell.directions();
  const int64_t units = int64_t{in[0].shape[2]} / directions / cell.gates.count;
  const int64_t outputs = cell.lstm.projects ? int64_t{in[2].shape[1]} / directions : units;
  const int64_t rows = directions * cell.gates.count * units;

  const auto check_floats_at = [&](int index, const Extents& shape) {
    if (index == Cell::absent) return;
    check_same_type(in[0], in[index]);
    check_shape(in[index], shape);
  };
  const auto check_matrix_at = [&](int index, const Extents& shape) {
    if (index == Cell::absent || !cell.recurrence.quantized) return check_floats_at(index, shape);
    const ValueInfo& matrix = in[index];
    check_type(matrix, is_8_bit(matrix.type));
    check_model(matrix.quantization && matrix.quantization.axis() <= 0,
                "{} should be quantised as a whole or by row", matrix);
    check_shape(matrix, shape);
  };
  check_floats_at(0, {steps, batch, rows});
  check_matrix_at(1, cell.lstm.diagonal ? Extents{rows} : Extents{rows, outputs});
  check_floats_at(2, {batch, directions * outputs});
  check_floats_at(at.cell, {batch, directions * units});
  check_floats_at(at.bias, {directions * units});
  for (const int index : {at.peepholes, at.norm_scales, at.norm_biases})
    check_floats_at(index, {rows});
  check_matrix_at(at.projection, {directions * outputs, units});
  check_floats_at(at.projection_bias, {directions * outputs});
  if (at.lengths != Cell::absent) {
    check_type(in[at.lengths], in[at.lengths].type == DataType::int32);
    check_shape(in[at.lengths], {batch});
  }

  Results results{{in[0].type, {steps, batch, directions * outputs}}, in[2]};
  if (at.cell != Cell::absent) results.push_back(in[at.cell]);
  return results;
}

int64_t cell_multiply_adds(const Cell& cell, const Inputs& in, const Shape& output) {
  int64_t weights = in[1].shape.elements();
  if (cell.lstm.projects) weights += int64_t{in[cell.operands.projection].shape.elements()};
  return checked_mul(checked_mul(output[0], output[1]), weights);
}

// ---- Values ----

double apply_activation(const CellActivation& activation, double x) {
  const auto [function, alpha, beta] = activation;
  switch (function) {
    case CellFunction::sigmoid: return 1 / (1 + std::exp(-x));
    case CellFunction::tanh: return std::tanh(x);
    case CellFunction::softplus: return apply_unary({UnaryKind::softplus}, x);
    case CellFunction::elu: return apply_unary({UnaryKind::elu, alpha}, x);
    case CellFunction::hard_sigmoid: return apply_unary({UnaryKind::hard_sigmoid, alpha, beta}, x);
    case CellFunction::leaky_relu: return apply_unary({UnaryKind::leaky_relu, alpha}, x);
    case CellFunction::clamp: return std::clamp<double>(x, alpha, beta);
    case CellFunction::softsign: return x / (1 + std::abs(x));
    case CellFunction::affine: return alpha * x + beta;
    case CellFunction::thresholded_relu: return x > alpha ? x : 0;
    default: return alpha * std::tanh(beta * x);
  }
}

/// Steps through one direction of one sequence at a time.
class PlainCell {
 public:
  PlainCell(const Context& context, const Cell& cell, Tensors in)
      : context_(context),
        cell_(cell),
        in_(in),
        units_(in[0].shape()[2] / cell.directions() / cell.gates.count),
        outputs_(in[2].shape()[1] / cell.directions()),
        operands_(in.size()),
        inputs_(context.workspace<double>(cell.gates.count * units_)),
        hidden_(context.workspace<double>(outputs_)),
        state_(context.workspace<double>(units_)) {
    for (size_t i = 1; i < in.size(); ++i) operands_[i] = real_values(in[i]);
  }

  void run(int64_t sequence, int64_t direction, Tensors out) {
    const Cell::Operands& at = cell_.operands;
    const Shape& shape = in_[0].shape();
    const int64_t length =
        at.lengths == Cell::absent ? shape[0] : in_[at.lengths].values<int32_t>()[sequence];
    if (length == 0 && at.lengths != Cell::absent) return;
    direction_ = direction;
    const int64_t place = sequence * cell_.directions() + direction;
    load(context_, in_[2], place * outputs_, std::span(hidden_));
    if (at.cell != Cell::absent) load(context_, in_[at.cell], place * units_, std::span(state_));
    for (int64_t done = 0; done < length; ++done) {
      const int64_t time = cell_.goes_backwards(direction) ? length - 1 - done : done;
      const int64_t row = time * shape[1] * cell_.directions() + place;
      load(context_, in_[0], row * std::ssize(inputs_), std::span(inputs_));
      step();
      store(context_, out[0], row * outputs_, std::span(hidden_));
    }
    store(context_, out[1], place * outputs_, std::span(hidden_));
    if (at.cell != Cell::absent) store(context_, out[2], place * units_, std::span(state_));
  }

 private:
  using Line = std::vector<double>;

  Line real_values(const Tensor& tensor) const {
    Line values = load_all<double>(context_, tensor);
    const Quantization& quantization = tensor.quantization();
    for (int64_t i = 0; is_8_bit(tensor.type()) && i < std::ssize(values); ++i) {
      const int64_t row = i / tensor.shape()[1];
      values[i] = (values[i] - quantization.zero_point(row)) * quantization.scale(row);
    }
    return values;
  }

  /// The `count` rows of a matrix from `first` on, times `x`.
  Line multiply(int matrix, int64_t first, int64_t count, Line x) const {
    const InputPrecision precision = cell_.recurrence.precision;
    if (precision != InputPrecision::floats)
      round_to_int8(x, precision == InputPrecision::asymmetric_int8_rows);
    Line products(count);
    for (int64_t i = 0; i < count; ++i)
      products[i] = dot(operands_[matrix].data() + (first + i) * x.size(), x.data(), x.size());
    return products;
  }

  int64_t first_row(int gate) const { return (direction_ * cell_.gates.count + gate) * units_; }

  Line recur(int gate, Line x) const {
    if (!cell_.lstm.diagonal) return multiply(1, first_row(gate), units_, x);
    for (int64_t i = 0; i < units_; ++i) x[i] *= operands_[1][first_row(gate) + i];
    return x;
  }

  /// A gate's values, from what the hidden state adds to its sums.
  Line open(int gate, Line sums) const {
    const Cell::Operands& at = cell_.operands;
    const bool is_candidate = gate == cell_.gates.candidate;
    const double clip = cell_.recurrence.clip;
    for (int64_t i = 0; i < units_; ++i) {
      sums[i] += inputs_[gate * units_ + i];
      if (at.peepholes != Cell::absent && !is_candidate)
        sums[i] += operands_[at.peepholes][first_row(gate) + i] * state_[i];
      sums[i] = std::clamp(sums[i], -clip, clip);
    }
    if (cell_.lstm.normalizes) normalize(gate, sums);
    for (double& x : sums)
      x = apply_activation(is_candidate ? cell_.recurrence.activation : cell_.gate_activation, x);
    return sums;
  }

  /// Empty for a gate that the cell lacks.
  Line open(int gate) const {
    return gate == Cell::absent ? Line() : open(gate, recur(gate, hidden_));
  }

  void normalize(int gate, Line& sums) const {
    const auto count = static_cast<double>(units_);
    const double mean = std::reduce(sums.begin(), sums.end()) / count;
    for (double& x : sums) x -= mean;
    const double deviation =
        std::sqrt(dot(sums.data(), sums.data(), units_) / count + Cell::epsilon);
    for (int64_t i = 0; i < units_; ++i) {
      sums[i] = sums[i] / deviation * operands_[cell_.operands.norm_scales][first_row(gate) + i] +
                operands_[cell_.operands.norm_biases][first_row(gate) + i];
    }
  }

  void blend(Line& state, const Line& candidate) const {
    const Line admit = open(cell_.gates.admit);
    const Line keep = open(cell_.gates.keep);
    const Bounds& bounds = cell_.lstm.cell_bounds;
    for (int64_t i = 0; i < units_; ++i) {
      const double kept = (keep.empty() ? 1 - admit[i] : keep[i]) * state[i];
      const double added = (admit.empty() ? 1 - keep[i] : admit[i]) * candidate[i];
      state[i] = std::clamp(kept + added, bounds.min, bounds.max);
    }
  }

  void step() {
    switch (cell_.kind) {
      case Cell::Kind::rnn: hidden_ = open(cell_.gates.candidate); return;
      case Cell::Kind::gru: return step_gru();
      case Cell::Kind::lstm: return step_lstm();
    }
  }

  void step_gru() {
    const int candidate = cell_.gates.candidate;
    const int bias = cell_.operands.bias;
    Line memory = open(cell_.gates.reset);
    if (bias == Cell::absent) {
      for (int64_t i = 0; i < units_; ++i) memory[i] *= hidden_[i];
      memory = recur(candidate, memory);
    } else {
      const Line products = recur(candidate, hidden_);
      for (int64_t i = 0; i < units_; ++i)
        memory[i] *= products[i] + operands_[bias][direction_ * units_ + i];
    }
    blend(hidden_, open(candidate, memory));
  }

  void step_lstm() {
    blend(state_, open(cell_.gates.candidate));
    hidden_ = open(cell_.gates.output);
    for (int64_t i = 0; i < units_; ++i)
      hidden_[i] *= apply_activation(cell_.lstm.output, state_[i]);
    if (!cell_.lstm.projects) return;
    const int64_t first = direction_ * outputs_;
    const Bounds& bounds = cell_.lstm.projection_bounds;
    hidden_ = multiply(cell_.operands.projection, first, outputs_, hidden_);
    for (int64_t i = 0; i < outputs_; ++i) {
      const double sum = hidden_[i] + operands_[cell_.operands.projection_bias][first + i];
      hidden_[i] = std::clamp(sum, bounds.min, bounds.max);
    }
  }

  const Context& context_;
  const Cell& cell_;
  Tensors in_;
  int64_t units_;
  int64_t outputs_;
  /// All but the first.
  std::vector<Line> operands_;
  int64_t direction_ = 0;
  Line inputs_;
  Line hidden_;
  Line state_;
};

void evaluate_cell(const Context& context, const Cell& cell, Tensors in, Tensors out) {
  if (cell.recurrence.has_lengths) check_lengths(in.back().values<int32_t>(), in[0].shape()[0]);
  clear(out);
  PlainCell plain(context, cell, in);
  for (int64_t sequence = 0; sequence < in[0].shape()[1]; ++sequence) {
    for (int direction = 0; direction < cell.directions(); ++direction)
      plain.run(sequence, direction, out);
  }
}

}  // namespace

template <class Kind>
concept IsCell = std::is_constructible_v<Cell, Kind>;

Results infer(const IsCell auto& op, const Inputs& in) {
  return infer_cell(Cell(op), in);
}

void evaluate(const Context& context, const IsCell auto& op, Tensors in, Tensors out) {
  evaluate_cell(context, Cell(op), in, out);
}

int64_t multiply_adds(const IsCell auto& op, const Inputs& in, const Shape& output) {
  return cell_multiply_adds(Cell(op), in, output);
}

Results infer(const Svdf& /*op*/, const Inputs& in) {
  in.expect(4);
  check_floats(in);
  return {{in[0].type, check_history(in)}, in[0]};
}

void evaluate(const Context& context, const Svdf& /*op*/, Tensors in, Tensors out) {
  advance_history(in[0].bytes().data(), in[3].bytes().data(), count_of(in[0]), count_of(in[3]),
                  size_of(in[0].type()), out[1].mutable_bytes().data());
  const std::vector<double> history = load_all<double>(context, out[1]);
  const std::vector<double> weights = load_all<double>(context, in[1]);
  const std::vector<double> bias = load_all<double>(context, in[2]);
  std::vector<double> sums = context.workspace<double>(out[0].size());
  const int64_t length = in[0].shape()[2];
  for (size_t i = 0; i < sums.size(); ++i) {
    const size_t unit = i % bias.size();
    sums[i] = dot(&history[i * length], &weights[unit * length], length) + bias[unit];
  }
  store_all(context, out[0], sums);
}

Family recurrent_family() {
  return family_of<Rnn, Gru, Lstm, Svdf>();
}

}  // namespace ulna::op
