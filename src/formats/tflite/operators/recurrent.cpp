#include "formats/tflite/operators/recurrent.hpp"

#include "base/arithmetic.hpp"

namespace ulna::tflite {
namespace {

using lower::require_rank;

/// Cells that the core lacks take a few nodes for each step.
constexpr int64_t max_unrolled_steps = 10'000;

enum class Direction : uint8_t { forwards, backwards };

Term real_weights(const TfliteNode& node, int index) {
  return to_real(node.weights(index));
}

Term times_transposed(Term x, Term weights, Term bias = {}) {
  return x.apply(op::MatMul{.transposed_b = true}, {weights, bias});
}

Term activate(const TfliteNode& node, Term x) {
  const Activation activation = fused_activation(node.source, Activation::tanh);
  if (activation == Activation::tanh) return x.apply(UnaryKind::tanh);
  return x.clamp(real_bounds(activation));
}

/// Between the node's layout and [T, B, ...], either way.
Term time_major(const TfliteNode& node, Term sequence, bool by_default = false) {
  require_rank(sequence.shape(), 3, "a sequence");
  if (node.settings.flag("time_major", by_default)) return sequence;
  return sequence.transpose({1, 0, 2});
}

/// Calls `step` on each [B, N] of `steps` [T, B, N], and stacks what it gives.
template <class Step>
Term unroll(Term steps, Direction direction, Step step) {
  const int64_t count = steps.extent(0);
  check_supported(count > 0 && count <= max_unrolled_steps,
                  "this kind of cell takes from 1 to {} steps in a run, not {}", max_unrolled_steps,
                  count);
  std::vector<Term> outputs(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t time = direction == Direction::forwards ? i : count - 1 - i;
    outputs[time] = step(steps.at(0, time)).unsqueeze(0);
  }
  return concat(outputs, 0);
}

// ---- LSTM ----

Bounds clip_bounds(const TfliteNode& node, std::string_view name) {
  const double limit = node.settings.real(name);
  return limit > 0 ? Bounds{-limit, limit} : Bounds{};
}

/// One direction of a float or dynamic-range LSTM.
class FloatLstm {
 public:
  FloatLstm(const TfliteNode& node, const LstmInputs& at) : node_(node), at_(at) {}

  /// [T, B, I] -> [T, B, O]. Updates the state.
  Term run(Term steps, Term auxiliary, Direction direction) {
    const Term weights = stacked(&LstmInputs::weights);
    const Term recurrent = stacked(&LstmInputs::recurrent);
    require_rank(weights.shape(), 2, "the weights");
    units_ = weights.extent(0) / 4;
    const int64_t batch = steps.extent(1);
    hidden_ = state_input(node_, at_.hidden, batch,
                          diagonal() ? Extent(units_) : recurrent.shape().back());
    cell_ = state_input(node_, at_.cell(), batch, units_);

    // With layer norm, the biases come after it.
    Term gates =
        times_transposed(steps, weights, normalizes() ? Term() : stacked(&LstmInputs::bias));
    if (auxiliary) gates = gates + times_transposed(auxiliary, stacked(&LstmInputs::auxiliary));
    const Term outputs = is_plain()
                             ? run_whole(gates, recurrent, direction)
                             : unroll(gates, direction, [&](Term x) { return step(x, recurrent); });
    node_.update(at_.hidden, hidden_);
    node_.update(at_.cell(), cell_);
    return outputs;
  }

 private:
  bool coupled() const { return !node_.has_input(at_.weights(input_gate)); }
  bool normalizes() const { return node_.has_input(at_.norm(forget_gate)); }
  bool diagonal() const { return node_.settings.flag("diagonal"); }
  bool is_plain() const {
    return !normalizes() && !diagonal() && !node_.has_input(at_.peephole(output_gate)) &&
           !node_.has_input(at_.projection()) &&
           fused_activation(node_.source, Activation::tanh) == Activation::tanh;
  }

  /// One operand of all four gates. A coupled input gate is 1 - sigmoid(x), or sigmoid(-x).
  Term stacked(int (LstmInputs::*index_of)(Gate) const) {
    std::vector<Term> parts;
    for (const Gate gate : all_gates) {
      const bool borrowed = gate == input_gate && coupled();
      const Term part = real_weights(node_, (at_.*index_of)(borrowed ? forget_gate : gate));
      parts.push_back(borrowed ? part.apply(UnaryKind::negate) : part);
      check_model(part.shape() == parts.front().shape(), "its gates differ in size");
    }
    return concat(parts, 0);
  }

  Term run_whole(Term gates, Term recurrent, Direction direction) {
    const op::Lstm lstm{{direction == Direction::backwards}, clip_bounds(node_, "cell_clip")};
    const std::vector<Term> results = gates.apply_all(lstm, {recurrent, hidden_, cell_});
    hidden_ = results[1];
    cell_ = results[2];
    return results[0];
  }

  /// A gate's activation, given its share of the products with the input and the hidden state.
  Term gate_value(Term products, Gate gate) {
    Term x = products.slice(1, gate * units_, units_);
    if (node_.has_input(at_.peephole(gate)))
      x = x + cell_ * real_weights(node_, at_.peephole(gate));
    if (normalizes()) {
      x = x.apply(op::Normalize{Axes::only(1), 1e-8F},
                  {real_weights(node_, at_.norm(gate)), real_weights(node_, at_.bias(gate))});
    }
    return gate == cell_gate ? activate(node_, x) : x.apply(UnaryKind::sigmoid);
  }

  Term step(Term from_input, Term recurrent) {
    const Term from_hidden = diagonal()
                                 ? concat({hidden_, hidden_, hidden_, hidden_}, 1) * recurrent
                                 : times_transposed(hidden_, recurrent);
    const Term products = from_input + from_hidden;
    const Term kept = gate_value(products, forget_gate);
    const Term admitted = coupled() ? 1 - kept : gate_value(products, input_gate);
    const Term news = gate_value(products, cell_gate);
    cell_ = (kept * cell_ + admitted * news).clamp(clip_bounds(node_, "cell_clip"));
    hidden_ = gate_value(products, output_gate) * activate(node_, cell_);
    if (node_.has_input(at_.projection())) {
      const int bias = at_.projection_bias();
      hidden_ = hidden_.apply(op::MatMul{true, clip_bounds(node_, "projection_clip")},
                              {real_weights(node_, at_.projection()),
                               node_.has_input(bias) ? real_weights(node_, bias) : Term()});
    }
    return hidden_;
  }

  const TfliteNode& node_;
  LstmInputs at_;
  int64_t units_ = 0;
  Term hidden_;
  Term cell_;
};

Term forward_lstm(const TfliteNode& node, Term steps) {
  if (!is_float(steps.type())) return integer_lstm(node, steps);
  return FloatLstm(node, {}).run(steps, {}, Direction::forwards);
}

/// Input 0 as a sequence of one step.
Term one_step(const TfliteNode& node) {
  require_rank(node.input(0).shape(), 2, "the input");
  return node.input(0).unsqueeze(0);
}

Term lstm(const TfliteNode& node) {
  return forward_lstm(node, one_step(node)).squeeze(0);
}

Term sequence_lstm(const TfliteNode& node) {
  return time_major(node, forward_lstm(node, time_major(node, node.input(0))));
}

void check_recurrent(const Operator& source) {
  fused_activation(source, Activation::tanh);
}

void check_lstm(const Operator& source) {
  check_recurrent(source);
  check_supported(!source.settings.flag("basic"), "the BASIC kernel");
  if (source.input(0) != nullptr && !is_float(source.input(0)->info.type))
    check_integer_lstm(source);
}

// ---- Plain RNN ----

/// The weights, the recurrent weights, the bias and the state are inputs from `first` on.
Term run_rnn(const TfliteNode& node, int first, Term steps, Term from_auxiliary,
             Direction direction) {
  const Term inputs =
      times_transposed(steps, real_weights(node, first), node.input(first + 2)) + from_auxiliary;
  const Term recurrent = real_weights(node, first + 1);
  Term hidden = state_input(node, first + 3, steps.extent(1), inputs.shape().back());
  const Term outputs = unroll(inputs, direction, [&](Term x) {
    hidden = activate(node, x + times_transposed(hidden, recurrent));
    return hidden;
  });
  node.update(first + 3, hidden);
  return outputs;
}

Term rnn(const TfliteNode& node) {
  return run_rnn(node, 1, one_step(node), {}, Direction::forwards).squeeze(0);
}

Term sequence_rnn(const TfliteNode& node) {
  const Term steps = time_major(node, node.input(0));
  return time_major(node, run_rnn(node, 1, steps, {}, Direction::forwards));
}

// ---- Both directions ----

/// The time-major sequences of a bidirectional node. Its second sequence goes to both directions
/// if there are weights for it. If not, it replaces the first for the backward direction.
struct TwoWays {
  TwoWays(const TfliteNode& node, int second, bool weighted, bool usually_time_major)
      : by_default(usually_time_major),
        forwards(time_major(node, node.input(0), by_default)),
        backwards(forwards) {
    if (!weighted && !node.has_input(second)) return;
    const Term other = time_major(node, node.input(second), by_default);
    (weighted ? auxiliary : backwards) = other;
  }

  Term outputs(const TfliteNode& node, Term forward, Term backward) const {
    if (node.settings.flag("merged")) {
      return time_major(node, concat({forward, backward}, 2), by_default);
    }
    node.set_output(1, time_major(node, backward, by_default));
    return time_major(node, forward, by_default);
  }

  bool by_default;
  Term forwards;
  Term backwards;
  Term auxiliary;
};

Term bidirectional_lstm(const TfliteNode& node) {
  const LstmInputs ahead{.first = 1, .hidden = 35, .first_norm = -1, .first_auxiliary = 40};
  const LstmInputs back{.first = 18, .hidden = 37, .first_norm = -1, .first_auxiliary = 44};
  const TwoWays ways(node, 39, node.has_input(ahead.auxiliary(forget_gate)), true);
  const Term forward =
      FloatLstm(node, ahead).run(ways.forwards, ways.auxiliary, Direction::forwards);
  return ways.outputs(
      node, forward,
      FloatLstm(node, back).run(ways.backwards, ways.auxiliary, Direction::backwards));
}

Term bidirectional_rnn(const TfliteNode& node) {
  const TwoWays ways(node, 9, node.has_input(10), false);
  const auto weighted = [&](int index) {
    return ways.auxiliary ? times_transposed(ways.auxiliary, real_weights(node, index)) : Term();
  };
  const Term forward = run_rnn(node, 1, ways.forwards, weighted(10), Direction::forwards);
  return ways.outputs(node, forward,
                      run_rnn(node, 5, ways.backwards, weighted(11), Direction::backwards));
}

// ---- SVDF ----

Term svdf(const TfliteNode& node) {
  if (!is_float(node.input(0).type())) return integer_svdf(node);
  const SvdfSizes sizes(node);
  const Term history =
      remember(node, sizes, times_transposed(node.input(0), real_weights(node, 1)));
  Term y = history * real_weights(node, 2);
  y = y.reshape({sizes.batch, sizes.units, sizes.filters / sizes.units * sizes.memory});
  return activate(node, y.sum(2).squeeze(2) + node.optional(3));
}

}  // namespace

Term state_input(const TfliteNode& node, int index, int64_t batch, int64_t width) {
  const Term state = node.input(index);
  const Shape shape{batch, width};
  check_model(state.elements() == shape.elements(),
              "its state has shape {}, and so can't serve a batch of {} with {} values each",
              state.shape(), batch, width);
  return state.reshape(shape);
}

SvdfSizes::SvdfSizes(const TfliteNode& node) {
  const Shape& input = node.input(0).shape();
  const Shape& time_weights = node.input(2).shape();
  require_rank(input, 2, "the input");
  require_rank(time_weights, 2, "the time weights");
  const int64_t rank = node.settings.integer("rank");
  batch = input[0];
  filters = time_weights[0];
  memory = time_weights[1];
  check_model(rank > 0 && filters > 0 && filters % rank == 0 && memory > 0,
              "time weights {} can't have rank {}", time_weights, rank);
  units = filters / rank;
}

Term remember(const TfliteNode& node, const SvdfSizes& sizes, Term features) {
  Term state = state_input(node, 4, sizes.batch, checked_mul(sizes.filters, sizes.memory));
  state = state.reshape({sizes.batch, sizes.filters, sizes.memory});
  const Term newest = features.unsqueeze(-1).relabel(state.quantization());
  state = concat({state.slice(2, 1, sizes.memory - 1), newest}, 2);
  node.update(4, state);
  return state;
}

std::vector<Rule> recurrent_rules() {
  using namespace types;
  return {
      {"BIDIRECTIONAL_SEQUENCE_LSTM", 3, f32, bidirectional_lstm, 0, check_recurrent},
      {"BIDIRECTIONAL_SEQUENCE_RNN", 3, f32, bidirectional_rnn, 0, check_recurrent},
      {"LSTM", 4, f32 | i8, lstm, 0, check_lstm},
      {"RNN", 3, f32, rnn, 0, check_recurrent},
      {"SVDF", 4, f32 | i8, svdf, 0, check_recurrent},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", 4, f32 | i8, sequence_lstm, 0, check_lstm},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", 3, f32, sequence_rnn, 0, check_recurrent},
  };
}

}  // namespace ulna::tflite
