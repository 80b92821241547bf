#include <optional>
#include <vector>

#include "graph/block_matrix.hpp"
#include "ops/support/cell.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

using op::Cell;

Term apply_activation(const op::CellActivation& activation, Term x) {
  using enum op::CellFunction;
  const auto [function, alpha, beta] = activation;
  switch (function) {
    case sigmoid: return x.apply(UnaryKind::sigmoid);
    case tanh: return x.apply(UnaryKind::tanh);
    case softplus: return x.apply(UnaryKind::softplus);
    case elu: return x.apply(op::Unary{UnaryKind::elu, alpha});
    case hard_sigmoid: return x.apply(op::Unary{UnaryKind::hard_sigmoid, alpha, beta});
    case leaky_relu: return x.apply(op::Unary{UnaryKind::leaky_relu, alpha});
    case clamp: return x.clamp({alpha, beta});
    case softsign: return x / (x.apply(UnaryKind::abs) + 1);
    case affine: return x * alpha + beta;
    case thresholded_relu: return (x > alpha).select(x, x.scalar(0));
    default: return (x * beta).apply(UnaryKind::tanh) * alpha;
  }
}

/// One direction of a layer.
class UnrolledCell {
 public:
  UnrolledCell(Editor& editor, const Node& node, const Cell& cell, int direction)
      : editor_(editor),
        node_(node),
        cell_(cell),
        direction_(direction),
        inputs_(own(Cell::Operands::inputs, 2)),
        units_(inputs_.extent(2) / cell.gates.count),
        hidden_(own(Cell::Operands::hidden, 1)),
        state_(own(cell.operands.cell, 1)) {}

  /// The direction's part of each of the node's results.
  std::vector<Term> run() {
    const int64_t steps = inputs_.extent(0);
    const Term lengths = operand(cell_.operands.lengths);
    const auto within = [&](int64_t time) { return (lengths > time).unsqueeze(1); };
    std::vector<Term> outputs = inputs_.context().workspace<Term>(steps);
    for (int64_t done = 0; done < steps; ++done) {
      const int64_t time = cell_.goes_backwards(direction_) ? steps - 1 - done : done;
      const Term hidden = hidden_;
      const Term state = state_;
      step(inputs_.at(0, time));
      Term output = hidden_;
      if (lengths) {
        output = within(time).select(output, output.scalar(0));
        hidden_ = within(time).select(hidden_, hidden);
        if (state) state_ = within(time).select(state_, state);
      }
      outputs[time] = output.unsqueeze(0);
    }
    std::vector<Term> results{steps > 0 ? concat(outputs, 0) : hidden_.unsqueeze(0).slice(0, 0, 0)};
    for (const Term last : {hidden_, state_}) {
      if (last) results.push_back(lengths ? within(0).select(last, last.scalar(0)) : last);
    }
    return results;
  }

 private:
  Term operand(int index) const {
    return index == Cell::absent ? Term() : Term(editor_, node_.inputs[index]);
  }

  /// The direction's part of an operand.
  Term own(int index, int axis = 0) const {
    const Term all = operand(index);
    if (!all) return all;
    const Extent count = all.extent(axis) / cell_.directions();
    return all.slice(axis, direction_ * count, count);
  }

  Term part(Term all, int gate) const { return all ? all.slice(-1, gate * units_, units_) : all; }

  /// `x` times `count` rows of a matrix, from row `first` on.
  Term multiply(Term x, int index, int64_t first, int64_t count) const {
    const auto rows = [&](Term all) { return all.rank() == 0 ? all : all.slice(0, first, count); };
    Term matrix = operand(index);
    if (cell_.recurrence.quantized && matrix.is_constant()) {
      const BlockMatrix all = BlockMatrix::of_quantized(matrix, 1).value();
      return BlockMatrix{all.format, rows(all.codes), rows(all.scales), rows(all.zero_points)}
          .multiply(x, cell_.recurrence.precision);
    }
    if (cell_.recurrence.quantized) matrix = matrix.apply(op::Dequantize{}).cast(x.type());
    return x.apply(op::MatMul{.transposed_b = true}, {rows(matrix)});
  }

  /// What `x` adds to the sums of `count` gates, from `first` on.
  Term recur(Term x, int first, int count) const {
    if (cell_.lstm.diagonal)
      return concat(std::vector(count, x), 1) * own(Cell::Operands::recurrent);
    return multiply(x, Cell::Operands::recurrent, (direction_ * cell_.gates.count + first) * units_,
                    count * units_);
  }

  Term activate(int gate, Term sums) const {
    const Cell::Operands& at = cell_.operands;
    const bool is_candidate = gate == cell_.gates.candidate;
    if (cell_.lstm.has_peepholes && !is_candidate)
      sums = sums + state_ * part(own(at.peepholes), gate);
    sums = sums.clamp({-cell_.recurrence.clip, cell_.recurrence.clip});
    if (cell_.lstm.normalizes) {
      sums = sums.apply(op::Normalize{Axes::only(1), Cell::epsilon},
                        {part(own(at.norm_scales), gate), part(own(at.norm_biases), gate)});
    }
    return apply_activation(is_candidate ? cell_.recurrence.activation : cell_.gate_activation,
                            sums);
  }

  /// A gate's values, from the sums of all.
  Term open(int gate, Term sums) const {
    return gate == Cell::absent ? Term() : activate(gate, part(sums, gate));
  }

  Term blend(Term state, Term candidate, Term sums) const {
    const Term admit = open(cell_.gates.admit, sums);
    const Term keep = open(cell_.gates.keep, sums);
    return ((keep ? keep : 1 - admit) * state + (admit ? admit : 1 - keep) * candidate)
        .clamp(cell_.lstm.cell_bounds);
  }

  void step(Term inputs) {
    const Cell::Gates& gates = cell_.gates;
    if (cell_.kind == Cell::Kind::gru) return step_gru(inputs);
    const Term sums = inputs + recur(hidden_, 0, gates.count);
    hidden_ = open(gates.candidate, sums);
    if (cell_.kind == Cell::Kind::rnn) return;
    state_ = blend(state_, hidden_, sums);
    hidden_ = open(gates.output, sums) * apply_activation(cell_.lstm.output, state_);
    if (!cell_.lstm.projects) return;
    const Term bias = own(cell_.operands.projection_bias);
    const int64_t count = bias.extent(0);
    hidden_ = (multiply(hidden_, cell_.operands.projection, direction_ * count, count) + bias)
                  .clamp(cell_.lstm.projection_bounds);
  }

  void step_gru(Term inputs) {
    const int candidate = cell_.gates.candidate;
    const Term sums = inputs.slice(1, 0, candidate * units_) + recur(hidden_, 0, candidate);
    const Term reset = open(cell_.gates.reset, sums);
    const Term bias = own(cell_.operands.bias);
    const Term memory =
        bias ? reset * (recur(hidden_, candidate, 1) + bias) : recur(reset * hidden_, candidate, 1);
    hidden_ = blend(hidden_, activate(candidate, part(inputs, candidate) + memory), sums);
  }

  Editor& editor_;
  const Node& node_;
  const Cell& cell_;
  int direction_;
  Term inputs_;
  int64_t units_;
  Term hidden_;
  /// Only an LSTM has one.
  Term state_;
};

ValueId unroll_cell(Editor& editor, const Node& node, const Cell& cell) {
  std::vector<std::vector<Term>> parts(node.outputs.size());
  for (int direction = 0; direction < cell.directions(); ++direction) {
    const std::vector<Term> results = UnrolledCell(editor, node, cell, direction).run();
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[i]);
  }
  ValueIds joined;
  for (const std::vector<Term>& part : parts) joined.push_back(concat(part, -1));
  return editor.replace_all(node, joined);
}

ValueId expand_svdf(Editor& editor, const Node& node) {
  const auto operand = [&](int index) { return Term(editor, node.inputs[index]); };
  const Term features = operand(3).unsqueeze(2);
  const Term filters = operand(0).reshape({features.extent(0), features.extent(1), -1});
  const Term history =
      concat({filters.slice(2, 1, filters.extent(2) - 1), features}, 2).reshape(operand(0).shape());
  const Term sums = (history * operand(1)).sum(2).squeeze(2) + operand(2);
  return editor.replace_all(node, ValueIds{sums, history});
}

}  // namespace

bool is_recurrent(const Node& node) {
  return node.is<op::Rnn>() || node.is<op::Gru>() || node.is<op::Lstm>() || node.is<op::Svdf>();
}

Replacement unroll_recurrence(Editor& editor, const Node& node) {
  if (const auto* rnn = node.as<op::Rnn>()) return unroll_cell(editor, node, Cell(*rnn));
  if (const auto* gru = node.as<op::Gru>()) return unroll_cell(editor, node, Cell(*gru));
  if (const auto* lstm = node.as<op::Lstm>()) return unroll_cell(editor, node, Cell(*lstm));
  return expand_svdf(editor, node);
}

}  // namespace ulna::passes
