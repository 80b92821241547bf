#include "formats/tflite/operators/recurrent.hpp"

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "base/arithmetic.hpp"
#include "graph/fold.hpp"

// The float and dynamic-range forms. Each is a product with the inputs of all its steps, and one
// core operator.

namespace ulna::tflite {
namespace {

using lower::require_rank;

// ---- Weights ----

Term real_weights(const TfliteNode& node, int index) {
  return to_real(node.weights(index));
}

/// Whether they are the constant int8 weights of a dynamic-range product.
bool is_dynamic_range(Term weights) {
  const Quantization& quantization = weights.quantization();
  return weights.type() == DataType::int8 && weights.is_constant() && quantization &&
         quantization.axis() <= 0 && weights.rank() == 2;
}

/// The 16-bit floats that constant weights were widened from, or else an empty term.
Term half_source(Term weights) {
  if (!weights.is_constant()) return {};
  const MatrixSource source(weights.builder()[weights]);
  if (!source.is_half() || source.transposed) return {};
  return weights.constant(source.value.info, source.value.constant);
}

/// The inputs at `indices`, one above the other. They keep their width, if they share one.
Term stack_weights(const TfliteNode& node, std::span<const int> indices) {
  std::vector<Term> parts;
  for (const int index : indices) {
    parts.push_back(node.weights(index));
    check_model(parts.back().shape() == parts.front().shape(), "its gates differ in size");
  }
  if (std::ranges::all_of(parts, is_dynamic_range)) {
    std::vector<float> scales;
    std::vector<int32_t> zero_points;
    for (Term& part : parts) {
      for (int64_t row = 0; row < part.extent(0); ++row) {
        scales.push_back(part.quantization().scale(row));
        zero_points.push_back(part.quantization().zero_point(row));
      }
      part = part.relabel({});
    }
    return concat(parts, 0).relabel({std::move(scales), std::move(zero_points), 0});
  }
  const Term first = half_source(parts.front());
  const bool are_halves = std::ranges::all_of(parts, [&](Term part) {
    const Term source = half_source(part);
    return first && source && source.type() == first.type();
  });
  for (Term& part : parts) part = are_halves ? half_source(part) : to_real(part);
  return to_real(concat(parts, 0));
}

Term times_transposed(Term x, Term weights, Term bias = {}) {
  return x.apply(op::MatMul{.transposed_b = true}, {to_real(weights), bias});
}

// ---- Sequences ----

op::CellActivation cell_activation(const TfliteNode& node) {
  const Activation activation = fused_activation(node.source, Activation::tanh);
  if (activation == Activation::tanh) return {op::CellFunction::tanh};
  const Bounds bounds = real_bounds(activation);
  return {op::CellFunction::clamp, static_cast<float>(bounds.min), static_cast<float>(bounds.max)};
}

/// Between the node's layout and [T, B, ...], either way.
Term time_major(const TfliteNode& node, Term sequence, bool by_default = false) {
  require_rank(sequence.shape(), 3, "a sequence");
  if (node.settings.flag("time_major", by_default)) return sequence;
  return sequence.transpose({1, 0, 2});
}

/// Input 0 as a sequence of one step.
Term one_step(const TfliteNode& node) {
  require_rank(node.input(0).shape(), 2, "the input");
  return node.input(0).unsqueeze(0);
}

/// One direction: its inputs among the node's, and the sequences [T, B, I] that it reads.
template <class Inputs>
struct Way {
  Inputs at;
  Term steps;
  Term auxiliary{};
  bool reverse = false;
};

template <class Inputs>
op::Recurrence recurrence_of(const TfliteNode& node, std::span<const Way<Inputs>> ways,
                             bool quantized) {
  return {.reverse = ways.front().reverse,
          .bidirectional = ways.size() == 2,
          .activation = cell_activation(node),
          .quantized = quantized};
}

/// The variables at `indices` side by side, which are `width` wide in all.
Term joined_states(const TfliteNode& node, std::span<const int> indices, int64_t batch,
                   int64_t width) {
  std::vector<Term> parts;
  for (const int index : indices)
    parts.push_back(state_input(node, index, batch, width / std::ssize(indices)));
  return concat(parts, 1);
}

void update_states(const TfliteNode& node, std::span<const int> indices, Term joined) {
  const Extent width = joined.extent(1) / std::ssize(indices);
  for (int64_t i = 0; i < std::ssize(indices); ++i)
    node.update(indices[i], joined.slice(1, i * width, width));
}

// ---- LSTM ----

Bounds clip_bounds(const TfliteNode& node, std::string_view name) {
  const double limit = node.settings.real(name);
  return limit > 0 ? Bounds{-limit, limit} : Bounds{};
}

/// The directions of an LSTM that one core node runs.
class FloatLstm {
 public:
  using Ways = std::span<const Way<LstmInputs>>;

  FloatLstm(const TfliteNode& node, Ways ways) : node_(node), ways_(ways), at_(ways.front().at) {}

  /// Gives [T, B, DO], and updates the state.
  Term run() const {
    std::vector<Term> sums;
    for (const auto& way : ways_) sums.push_back(input_sums(way));
    const Term inputs = concat(sums, 2);
    const int64_t batch = inputs.extent(1);
    const int64_t units = inputs.extent(2) / std::ssize(by_gate(&LstmInputs::weights, ways_));
    op::Lstm lstm = attributes();

    Term recurrent = stack_weights(node_, by_gate(&LstmInputs::recurrent, ways_));
    Term projection =
        lstm.projects ? stack_weights(node_, by_way(&LstmInputs::projection)) : Term();
    const bool quantized =
        is_dynamic_range(recurrent) && (!projection || projection.quantization());
    if (!quantized) recurrent = to_real(recurrent);
    if (!quantized && projection) projection = to_real(projection);
    lstm.recurrence = recurrence_of(node_, ways_, quantized);
    if (!lstm.diagonal) require_rank(recurrent.shape(), 2, "the recurrent weights");
    const int64_t outputs = lstm.diagonal ? units : int64_t{recurrent.extent(1)};

    const auto vectors = [&](bool wanted, int (LstmInputs::*index_of)(Gate) const) {
      return wanted ? vectors_or_zeros(by_gate(index_of, ways_), units) : Term();
    };
    const std::vector<int> hidden = by_way(&LstmInputs::hidden);
    const std::vector<int> cells = by_way(&LstmInputs::cell);
    const std::vector<Term> results = inputs.apply_all(
        lstm,
        {recurrent, joined_states(node_, hidden, batch, std::ssize(ways_) * outputs),
         joined_states(node_, cells, batch, std::ssize(ways_) * units),
         vectors(lstm.has_peepholes, &LstmInputs::peephole),
         vectors(lstm.normalizes, &LstmInputs::norm), vectors(lstm.normalizes, &LstmInputs::bias),
         projection,
         projection ? vectors_or_zeros(by_way(&LstmInputs::projection_bias), outputs) : Term()});
    update_states(node_, hidden, results[1]);
    update_states(node_, cells, results[2]);
    return results[0];
  }

 private:
  bool coupled() const { return !node_.has_input(at_.weights(input_gate)); }
  bool normalizes() const { return node_.has_input(at_.norm(forget_gate)); }

  op::Lstm attributes() const {
    return {.cell_bounds = clip_bounds(node_, "cell_clip"),
            .gates = coupled() ? op::LstmGates::fco : op::LstmGates::ifco,
            .output = cell_activation(node_),
            .diagonal = node_.settings.flag("diagonal"),
            .has_peepholes = node_.has_input(at_.peephole(output_gate)),
            .normalizes = normalizes(),
            .projects = node_.has_input(at_.projection()),
            .projection_bounds = node_.has_input(at_.projection())
                                     ? clip_bounds(node_, "projection_clip")
                                     : Bounds{}};
  }

  /// Where each gate of each direction has one of its inputs.
  std::vector<int> by_gate(int (LstmInputs::*index_of)(Gate) const, Ways ways) const {
    std::vector<int> indices;
    for (const auto& way : ways) {
      for (const Gate gate : all_gates) {
        if (gate != input_gate || !coupled()) indices.push_back((way.at.*index_of)(gate));
      }
    }
    return indices;
  }

  template <class Member>
  std::vector<int> by_way(Member index_of) const {
    std::vector<int> indices;
    for (const auto& way : ways_) indices.push_back(std::invoke(index_of, way.at));
    return indices;
  }

  Term vectors_or_zeros(std::span<const int> indices, int64_t length) const {
    std::vector<Term> parts;
    for (const int index : indices) {
      parts.push_back(node_.has_input(index) ? real_weights(node_, index).reshape({length})
                                             : ways_.front().steps.filled({length}, 0));
    }
    return concat(parts, 0);
  }

  Term input_sums(const Way<LstmInputs>& way) const {
    const auto stacked = [&](int (LstmInputs::*index_of)(Gate) const) {
      return stack_weights(node_, by_gate(index_of, {&way, 1}));
    };
    const Term weights = stacked(&LstmInputs::weights);
    require_rank(weights.shape(), 2, "the weights");
    // With layer norm, the biases come after it.
    const Term sums =
        times_transposed(way.steps, weights, normalizes() ? Term() : stacked(&LstmInputs::bias));
    if (!way.auxiliary) return sums;
    return sums + times_transposed(way.auxiliary, stacked(&LstmInputs::auxiliary));
  }

  const TfliteNode& node_;
  Ways ways_;
  LstmInputs at_;
};

Term run_cells(const TfliteNode& node, FloatLstm::Ways ways) {
  return FloatLstm(node, ways).run();
}

Term forward_lstm(const TfliteNode& node, Term steps) {
  if (!is_float(steps.type())) return integer_lstm(node, steps);
  return run_cells(node, std::array{Way<LstmInputs>{{}, steps}});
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
struct RnnInputs {
  int first = 1;
  int auxiliary = -1;
};

Term run_cells(const TfliteNode& node, std::span<const Way<RnnInputs>> ways) {
  std::vector<Term> sums;
  std::vector<int> matrices;
  std::vector<int> states;
  for (const auto& [at, steps, auxiliary, reverse] : ways) {
    sums.push_back(times_transposed(steps, node.weights(at.first), node.input(at.first + 2)) +
                   (auxiliary ? times_transposed(auxiliary, node.weights(at.auxiliary)) : Term()));
    matrices.push_back(at.first + 1);
    states.push_back(at.first + 3);
  }
  const Term inputs = concat(sums, 2);
  const Term recurrent = stack_weights(node, matrices);
  const std::vector<Term> results = inputs.apply_all(
      op::Rnn{recurrence_of(node, ways, is_dynamic_range(recurrent))},
      {recurrent, joined_states(node, states, inputs.extent(1), inputs.extent(2))});
  update_states(node, states, results[1]);
  return results[0];
}

Term forward_rnn(const TfliteNode& node, Term steps) {
  return run_cells(node, std::array{Way<RnnInputs>{{}, steps}});
}

Term rnn(const TfliteNode& node) {
  return forward_rnn(node, one_step(node)).squeeze(0);
}

Term sequence_rnn(const TfliteNode& node) {
  return time_major(node, forward_rnn(node, time_major(node, node.input(0))));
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

  /// One core node runs both directions, if they are `alike`.
  template <class Inputs>
  Term run(const TfliteNode& node, const Inputs& ahead, const Inputs& back, bool alike) const {
    const std::array<Way<Inputs>, 2> ways{
        {{ahead, forwards, auxiliary}, {back, backwards, auxiliary, true}}};
    const bool merges = node.settings.flag("merged");
    std::vector<Term> halves;
    if (alike) {
      const Term both = run_cells(node, ways);
      if (merges) return time_major(node, both, by_default);
      const Extent width = both.extent(2) / 2;
      halves = {both.slice(2, 0, width), both.slice(2, width, width)};
    } else {
      for (const Way<Inputs>& way : ways) halves.push_back(run_cells(node, std::array{way}));
      if (merges) return time_major(node, concat(halves, 2), by_default);
    }
    node.set_output(1, time_major(node, halves[1], by_default));
    return time_major(node, halves[0], by_default);
  }

  bool by_default;
  Term forwards;
  Term backwards;
  Term auxiliary;
};

/// Whether the `count` inputs from `first` on have the shapes of those from `second` on.
bool are_alike(const TfliteNode& node, int first, int second, int count) {
  for (int i = 0; i < count; ++i) {
    const Term a = node.optional(first + i);
    const Term b = node.optional(second + i);
    if (a && b ? a.shape() != b.shape() : a || b) return false;
  }
  return true;
}

Term bidirectional_lstm(const TfliteNode& node) {
  const LstmInputs ahead{.first = 1, .hidden = 35, .first_norm = -1, .first_auxiliary = 40};
  const LstmInputs back{.first = 18, .hidden = 37, .first_norm = -1, .first_auxiliary = 44};
  const int first = ahead.recurrent(input_gate);
  return TwoWays(node, 39, node.has_input(ahead.auxiliary(forget_gate)), true)
      .run(node, ahead, back,
           are_alike(node, first, back.recurrent(input_gate), ahead.projection_bias() + 1 - first));
}

Term bidirectional_rnn(const TfliteNode& node) {
  return TwoWays(node, 9, node.has_input(10), false)
      .run(node, RnnInputs{1, 10}, RnnInputs{5, 11}, are_alike(node, 2, 6, 1));
}

// ---- SVDF ----

Term svdf(const TfliteNode& node) {
  if (!is_float(node.input(0).type())) return integer_svdf(node);
  const SvdfSizes sizes(node);
  const Term features = times_transposed(node.input(0), node.weights(1));
  const Term bias = node.has_input(3) ? node.input(3) : features.filled({sizes.units}, 0);
  const Term y = filter_history(node, sizes, op::Svdf{}, {real_weights(node, 2), bias, features});
  const Activation activation = fused_activation(node.source, Activation::tanh);
  return activation == Activation::tanh ? y.apply(UnaryKind::tanh)
                                        : y.clamp(real_bounds(activation));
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

Term filter_history(const TfliteNode& node, const SvdfSizes& sizes, const Op& op,
                    const SvdfOperands& operands) {
  check_model(operands.features.extent(1) == sizes.filters,
              "it has {} filters of features, but {} of time", operands.features.extent(1),
              sizes.filters);
  const Term history = state_input(node, 4, sizes.batch, checked_mul(sizes.filters, sizes.memory))
                           .reshape({sizes.batch, sizes.units, -1});
  const std::vector<Term> results = history.apply_all(
      op, {operands.weights.reshape({sizes.units, -1}), operands.bias, operands.features},
      node.encoding());
  node.update(4, results[1]);
  return results[0];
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
