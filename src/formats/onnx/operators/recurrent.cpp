#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "formats/onnx/operators/products.hpp"
#include "formats/onnx/rules.hpp"

// RNN, GRU and LSTM. The usual LSTM is a core operator, and the rest are unrolled over time.

namespace ulna::onnx {
namespace {

enum class Cell : uint8_t { rnn, gru, lstm };

struct Activation {
  std::string_view name;
  float alpha = 0;
  float beta = 0;
  /// How many of `alpha` and `beta` it takes.
  int parameters = 0;
  Term (*apply)(Term x, float alpha, float beta) = nullptr;
};

template <UnaryKind kind>
Term unary(Term x, float alpha, float beta) {
  return x.apply(op::Unary{kind, alpha, beta});
}

constexpr auto activations = std::to_array<Activation>({
    {"sigmoid", 0, 0, 0, unary<UnaryKind::sigmoid>},
    {"tanh", 0, 0, 0, unary<UnaryKind::tanh>},
    {"softplus", 0, 0, 0, unary<UnaryKind::softplus>},
    {"elu", 1, 0, 1, unary<UnaryKind::elu>},
    {"leakyrelu", 0.01F, 0, 1, unary<UnaryKind::leaky_relu>},
    {"hardsigmoid", 0.2F, 0.5F, 2, unary<UnaryKind::hard_sigmoid>},
    {"relu", 0, 0, 0, [](Term x, float, float) { return x.clamp({.min = 0}); }},
    {"softsign", 0, 0, 0, [](Term x, float, float) { return x / (x.apply(UnaryKind::abs) + 1); }},
    {"affine", 1, 0, 2, [](Term x, float alpha, float beta) { return x * alpha + beta; }},
    {"thresholdedrelu", 1, 0, 1,
     [](Term x, float alpha, float) { return (x > alpha).select(x, x.scalar(0)); }},
    {"scaledtanh", 1, 1, 2,
     [](Term x, float alpha, float beta) { return (x * beta).apply(UnaryKind::tanh) * alpha; }},
});

/// Each activation that has parameters takes the next from the node's lists.
std::vector<Activation> read_activations(NodeReader& reader, std::vector<std::string_view> names) {
  const size_t count = names.size();
  if (reader.has("activations")) names = reader.strings("activations");
  check_model(names.size() >= count, "it needs {} activations, but has {}", count, names.size());
  const std::vector<double> alphas = reader.reals("activation_alpha");
  const std::vector<double> betas = reader.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();

  std::vector<Activation> chosen;
  for (const std::string_view name : names) {
    const auto* const found = std::ranges::find_if(activations, [name](const Activation& entry) {
      return std::ranges::equal(entry.name, name, {}, {}, [](char letter) { return letter | ' '; });
    });
    if (found == activations.end()) reader.refuse_value("activations", name);
    Activation& activation = chosen.emplace_back(*found);
    if (activation.parameters > 0 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (activation.parameters > 1 && beta != betas.end()) activation.beta = *beta++;
  }
  return chosen;
}

struct State {
  Term hidden;
  /// Only an LSTM has one.
  Term cell;
};

/// The operands of one direction.
struct Pass {
  bool reverse = false;
  std::span<const Activation> activations;
  /// [T, B, inputs].
  Term input;
  Term weights;
  Term recurrence;
  Term input_bias;
  Term recurrent_bias;
  Term peepholes;
  /// Empty if every sequence is whole.
  Term lengths;
  State initial;
};

struct Outcome {
  Term sequence;
  State last;
};

class Recurrent {
 public:
  Recurrent(NodeReader& reader, Cell cell)
      : cell_(cell),
        reversals_(reader.choice<std::vector<bool>>(
            "direction",
            {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}})),
        units_(reader.optional_integer("hidden_size")),
        clip_(reader.real("clip", HUGE_VALF)),
        batch_first_(reader.flag("layout")),
        linear_before_reset_(cell_ == Cell::gru && reader.integer("linear_before_reset", 0) != 0),
        coupled_(cell_ == Cell::lstm && reader.flag("input_forget")) {
    std::vector<std::string_view> defaults;
    for (size_t i = 0; i < reversals_.size(); ++i) {
      if (cell_ != Cell::rnn) defaults.emplace_back("sigmoid");
      defaults.insert(defaults.end(), cell_ == Cell::lstm ? 2 : 1, "tanh");
    }
    per_direction_ = defaults.size() / reversals_.size();
    activations_ = read_activations(reader, defaults);
  }

  Term operator()(const OnnxNode& node) const {
    std::vector<Term> sequences;
    std::vector<Term> hidden;
    std::vector<Term> cells;
    const int state_axis = batch_first_ ? 1 : 0;
    for (size_t direction = 0; direction < reversals_.size(); ++direction) {
      const Pass pass = operands(node, static_cast<int64_t>(direction));
      const Outcome outcome = is_plain_lstm(pass) ? run_plain_lstm(node, pass) : unroll(pass);
      sequences.push_back(outcome.sequence.unsqueeze(1));
      hidden.push_back(outcome.last.hidden.unsqueeze(state_axis));
      if (outcome.last.cell) cells.push_back(outcome.last.cell.unsqueeze(state_axis));
    }
    node.set_output(1, concat(hidden, state_axis));
    if (!cells.empty()) node.set_output(2, concat(cells, state_axis));
    const Term y = concat(sequences, 1);
    return batch_first_ ? y.move_axis(2, 0) : y;
  }

 private:
  Pass operands(const OnnxNode& node, int64_t direction) const {
    for (int i = 0; i < 3; ++i) lower::require_rank(node.input(i).shape(), 3, "each of X, W and R");
    const auto own = [&](int index, int axis) {
      return node.has_input(index) ? node.input(index).at(axis, direction) : Term();
    };
    Pass pass{reversals_[direction],
              std::span(activations_).subspan(direction * per_direction_, per_direction_),
              node.input(0).move_axis(batch_first_ ? 1 : 0, 0), own(1, 0), own(2, 0)};
    const int64_t units = pass.recurrence.extent(1);
    const int64_t rows = units * (cell_ == Cell::rnn ? 1 : cell_ == Cell::gru ? 3 : 4);
    check_model(units_.value_or(units) == units && pass.recurrence.extent(0) == rows &&
                    pass.weights.extent(0) == rows,
                "W {} and R {} don't suit its hidden size", node.input(1).shape(),
                node.input(2).shape());
    if (const Term biases = own(3, 0)) {
      pass.input_bias = biases.reshape({2, rows}).at(0, 0);
      pass.recurrent_bias = biases.reshape({2, rows}).at(0, 1);
    }
    if (const Term peepholes = own(7, 0)) pass.peepholes = peepholes.reshape({3, units});
    if (node.has_input(4) && !are_whole(node.input(4), pass.input.extent(0)))
      pass.lengths = node.input(4);

    const auto initial = [&](int index) {
      const Shape shape{pass.input.extent(1), units};
      return node.has_input(index) ? own(index, batch_first_ ? 1 : 0).reshape(shape)
                                   : pass.input.filled(shape, 0);
    };
    pass.initial = {initial(5), cell_ == Cell::lstm ? initial(6) : Term()};
    return pass;
  }

  static bool are_whole(Term lengths, int64_t steps) {
    return lengths.is_constant() &&
           std::ranges::count(lengths.read_integers(), steps) == lengths.elements();
  }

  bool is_plain_lstm(const Pass& pass) const {
    return cell_ == Cell::lstm && !pass.peepholes && !pass.lengths && !coupled_ &&
           clip_ == HUGE_VALF && pass.activations[0].name == "sigmoid" &&
           pass.activations[1].name == "tanh" && pass.activations[2].name == "tanh";
  }

  static Outcome run_plain_lstm(const OnnxNode& node, const Pass& pass) {
    // ONNX orders the gates input, output, forget, cell.
    const Term order = node.integers(std::array<int64_t, 4>{0, 2, 3, 1});
    const auto reordered = [&](Term x) {
      return x ? x.reshape({4, -1}).gather(0, order).reshape(x.shape()) : x;
    };
    const Term gates = project(pass.input, reordered(pass.weights),
                               reordered(pass.input_bias + pass.recurrent_bias));
    const std::vector<Term> results =
        gates.apply_all(op::Lstm{{pass.reverse}},
                        {reordered(pass.recurrence), pass.initial.hidden, pass.initial.cell});
    return {results[0], {results[1], results[2]}};
  }

  Outcome unroll(const Pass& pass) const {
    const Term inputs = project(pass.input, pass.weights, pass.input_bias);
    const int64_t steps = inputs.extent(0);
    State state = pass.initial;
    if (steps == 0) return {inputs.slice(2, 0, state.hidden.extent(1)), state};

    std::vector<Term> sequence = inputs.context().workspace<Term>(steps);
    for (int64_t i = 0; i < steps; ++i) {
      const int64_t time = pass.reverse ? steps - 1 - i : i;
      State next = step(pass, inputs.at(0, time), state);
      Term output = next.hidden;
      if (pass.lengths) {
        const Term within = (pass.lengths > time).reshape({inputs.extent(1), 1});
        output = within.select(output, output.scalar(0));
        next.hidden = within.select(next.hidden, state.hidden);
        if (next.cell) next.cell = within.select(next.cell, state.cell);
      }
      sequence[time] = output.unsqueeze(0);
      state = next;
    }
    return {concat(sequence, 0), state};
  }

  Term activate(const Pass& pass, int index, Term x) const {
    const Activation& function = pass.activations[index];
    return function.apply(x, function.alpha, function.beta);
  }

  Term gate(const Pass& pass, int index, Term x) const {
    return activate(pass, index, x.clamp({-clip_, clip_}));
  }

  State step(const Pass& pass, Term input, const State& state) const {
    if (cell_ == Cell::gru) return {step_gru(pass, input, state.hidden)};
    const Term gates = input + project(state.hidden, pass.recurrence, pass.recurrent_bias);
    if (cell_ == Cell::rnn) return {gate(pass, 0, gates)};

    const int64_t units = state.hidden.extent(1);
    const auto part = [&](int index) { return gates.slice(1, index * units, units); };
    const auto sigmoid = [&](int index, Term cell) {
      return gate(pass, 0,
                  part(index) + (pass.peepholes ? pass.peepholes.at(0, index) * cell : Term()));
    };
    const Term admit = sigmoid(0, state.cell);
    const Term keep = coupled_ ? 1 - admit : sigmoid(2, state.cell);
    const Term cell = keep * state.cell + admit * gate(pass, 1, part(3));
    return {sigmoid(1, cell) * activate(pass, 2, cell), cell};
  }

  Term step_gru(const Pass& pass, Term input, Term hidden) const {
    const int64_t units = hidden.extent(1);
    const auto recur = [&](Term x, int64_t first, int64_t count) {
      const Term bias = pass.recurrent_bias ? pass.recurrent_bias.slice(0, first, count) : Term();
      return project(x, pass.recurrence.slice(0, first, count), bias);
    };
    const Term gates = gate(pass, 0, input.slice(1, 0, 2 * units) + recur(hidden, 0, 2 * units));
    const Term update = gates.slice(1, 0, units);
    const Term reset = gates.slice(1, units, units);
    const Term memory = linear_before_reset_ ? reset * recur(hidden, 2 * units, units)
                                             : recur(reset * hidden, 2 * units, units);
    const Term candidate = gate(pass, 1, input.slice(1, 2 * units, units) + memory);
    return (1 - update) * candidate + update * hidden;
  }

  Cell cell_;
  /// One entry for each direction.
  std::vector<bool> reversals_;
  std::optional<int64_t> units_;
  float clip_;
  bool batch_first_;
  bool linear_before_reset_;
  bool coupled_;
  size_t per_direction_ = 0;
  std::vector<Activation> activations_;
};

template <Cell cell>
Lower recurrent(NodeReader& reader) {
  return Recurrent(reader, cell);
}

}  // namespace

std::vector<Rule> recurrent_rules() {
  return {
      {"GRU", 7, takes(3, 6).gives(2), recurrent<Cell::gru>},
      {"LSTM", 7, takes(3, 8).gives(3), recurrent<Cell::lstm>},
      {"RNN", 7, takes(3, 6).gives(2), recurrent<Cell::rnn>},
  };
}

}  // namespace ulna::onnx
