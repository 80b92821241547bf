#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.hpp"
#include "formats/onnx/operators/products.hpp"
#include "formats/onnx/rules.hpp"

// RNN, GRU and LSTM. Each is one product with the inputs of all its steps, and one core operator.

namespace ulna::onnx {
namespace {

using op::CellActivation;
using op::CellFunction;

enum class Cell : uint8_t { rnn, gru, lstm, dynamic_lstm };

struct NamedActivation {
  std::string_view name;
  CellActivation usual;
  /// How many of `alpha` and `beta` it takes.
  int parameters = 0;
};

constexpr auto cell_activations = std::to_array<NamedActivation>({
    {"sigmoid", {CellFunction::sigmoid}},
    {"tanh", {CellFunction::tanh}},
    {"softplus", {CellFunction::softplus}},
    {"elu", {CellFunction::elu, 1}, 1},
    {"leakyrelu", {CellFunction::leaky_relu, 0.01F}, 1},
    {"hardsigmoid", {CellFunction::hard_sigmoid, 0.2F, 0.5F}, 2},
    {"relu", {CellFunction::clamp, 0, HUGE_VALF}},
    {"softsign", {CellFunction::softsign}},
    {"affine", {CellFunction::affine, 1, 0}, 2},
    {"thresholdedrelu", {CellFunction::thresholded_relu, 1}, 1},
    {"scaledtanh", {CellFunction::scaled_tanh, 1, 1}, 2},
});

/// Each activation that has parameters takes the next from the node's lists.
std::vector<CellActivation> read_activations(NodeReader& reader,
                                             std::vector<std::string_view> names) {
  const size_t count = names.size();
  if (reader.has("activations")) names = reader.strings("activations");
  check_model(names.size() >= count, "it needs {} activations, but has {}", count, names.size());
  const std::vector<double> alphas = reader.reals("activation_alpha");
  const std::vector<double> betas = reader.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();

  std::vector<CellActivation> chosen;
  for (const std::string_view name : names) {
    const auto* const found = std::ranges::find_if(cell_activations, [name](const auto& entry) {
      return std::ranges::equal(entry.name, name, {}, {}, [](char letter) { return letter | ' '; });
    });
    if (found == cell_activations.end()) reader.refuse_value("activations", name);
    CellActivation& activation = chosen.emplace_back(found->usual);
    if (found->parameters > 0 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (found->parameters > 1 && beta != betas.end()) activation.beta = *beta++;
  }
  chosen.resize(count);
  return chosen;
}

/// The operands of the directions that one core node runs, side by side as it takes them.
class Directions {
 public:
  Directions(const OnnxNode& node, int64_t first, int64_t count)
      : node_(node), first_(first), count_(count) {}

  int64_t first() const { return first_; }
  int64_t count() const { return count_; }

  /// Empty if the input is omitted.
  Term own(int index, int axis = 0) const {
    return node_.has_input(index) ? node_.input(index).slice(axis, first_, count_) : Term();
  }

  /// Input `index`, [D, N, K], as [DN, K]. Constants of 8 bits stay so, if rows share their scales.
  Term matrix(int index) const {
    const Term weights = node_.weights(index);
    const Quantization& given = weights.quantization();
    if (!is_8_bit(weights.type()) || !weights.is_constant() || given.axis() > 1)
      return as_rows(own(index));
    const int64_t rows = weights.extent(1);
    const Term values = as_rows(weights.relabel({}).slice(0, first_, count_));
    std::vector<float> scales;
    std::vector<int32_t> zero_points;
    for (int64_t row = 0; row < count_ * rows; ++row) {
      const int64_t channel = given.axis() == 0 ? first_ + row / rows : row % rows;
      scales.push_back(given.scale(channel));
      zero_points.push_back(given.zero_point(channel));
    }
    return values.relabel({std::move(scales), std::move(zero_points), 0});
  }

  /// The same for DynamicQuantizeLSTM, which has [D, K, N] with a scale and then a zero point.
  Term dynamic_matrix(int index, int scale) const {
    const Term values = as_rows(own(index).move_axis(1, 2));
    const Term scales = by_column(index, scale);
    const Term zero_points = by_column(index, scale + 1);
    if (!values.is_constant() || !scales.is_constant() || !zero_points.is_constant()) {
      return Offset{values, zero_points.unsqueeze(1)}.centered().cast(DataType::float32) *
             scales.unsqueeze(1);
    }
    const std::vector<double> steps = scales.read_reals();
    const std::vector<int64_t> zeros = zero_points.read_integers();
    return values.relabel({{steps.begin(), steps.end()}, {zeros.begin(), zeros.end()}, 0});
  }

  /// As in ONNX Runtime, one range serves the inputs of all the steps.
  Term dynamic_product(Term x, int index, int scale) const {
    const Term weights = own(index).move_axis(0, 1);
    const std::vector<Term> rounded = x.apply_all(op::DynamicQuantize{});
    const Term sums = multiply_integers_to_floats(
        {rounded[0], rounded[2]}, {weights.reshape({weights.extent(0), count_ * weights.extent(2)}),
                                   by_column(index, scale + 1)});
    return sums * (rounded[1] * by_column(index, scale));
  }

 private:
  static Term as_rows(Term x) { return x.reshape({x.extent(0) * x.extent(1), x.extent(2)}); }

  /// Input `index`, which is [D] or [D, N], for each column of the input `matrix`.
  Term by_column(int matrix, int index) const {
    const Extents& shape = node_.input(matrix).shape();
    const Term values = node_.input(index).reshape({shape[0], -1}).slice(0, first_, count_);
    return values.broadcast({count_, shape[2]}).flatten();
  }

  const OnnxNode& node_;
  int64_t first_;
  int64_t count_;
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
        coupled_(is_lstm() && reader.flag("input_forget")) {
    std::vector<std::string_view> defaults;
    for (size_t i = 0; i < reversals_.size(); ++i) {
      if (cell_ != Cell::rnn) defaults.emplace_back("sigmoid");
      defaults.insert(defaults.end(), is_lstm() ? 2 : 1, "tanh");
    }
    activations_ = read_activations(reader, defaults);
  }

  Term operator()(const OnnxNode& node) const {
    const int64_t units = checked_units(node);
    const int64_t directions = std::ssize(reversals_);
    std::vector<Term> results;
    if (std::ranges::equal(activations_of(0), activations_of(directions - 1))) {
      results = run(node, {node, 0, directions}, units);
    } else {
      results = run(node, {node, 0, 1}, units);
      const std::vector<Term> backward = run(node, {node, 1, 1}, units);
      for (size_t i = 0; i < results.size(); ++i)
        results[i] = concat({results[i], backward[i]}, -1);
    }
    const Extent steps = results[0].extent(0);
    const Extent batch = results[0].extent(1);
    for (int i = 1; i < std::ssize(results); ++i) {
      const Term last = results[i].reshape({batch, directions, units});
      node.set_output(i, batch_first_ ? last : last.move_axis(1, 0));
    }
    const Term y = results[0].reshape({steps, batch, directions, units});
    return y.move_axis(1, batch_first_ ? 0 : 2);
  }

 private:
  bool is_lstm() const { return cell_ >= Cell::lstm; }
  int64_t gates() const { return is_lstm() ? 4 : cell_ == Cell::gru ? 3 : 1; }

  std::span<const CellActivation> activations_of(int64_t direction) const {
    const size_t count = activations_.size() / reversals_.size();
    return std::span(activations_).subspan(direction * count, count);
  }

  int64_t checked_units(const OnnxNode& node) const {
    const std::array shapes{node.weights(0).shape(), node.weights(1).shape(),
                            node.weights(2).shape()};
    for (const Extents& shape : shapes) lower::require_rank(shape, 3, "each of X, W and R");
    const int rows = cell_ == Cell::dynamic_lstm ? 2 : 1;
    const int64_t units = shapes[2][3 - rows];
    check_model(units_.value_or(units) == units && shapes[2][rows] == gates() * units &&
                    shapes[1][rows] == gates() * units,
                "W {} and R {} don't suit its hidden size", shapes[1], shapes[2]);
    return units;
  }

  /// Empty if every sequence is known to be whole.
  static Term lengths_of(const OnnxNode& node, Extent steps) {
    const Term lengths = node.optional(4);
    if (!lengths) return {};
    const bool are_whole =
        lengths.is_constant() && !steps.moves() &&
        std::ranges::count(lengths.read_integers(), int64_t{steps}) == lengths.elements();
    return are_whole ? Term() : lengths.clamp({INT32_MIN, INT32_MAX}).cast(DataType::int32);
  }

  struct Biases {
    /// What joins the product with the inputs.
    Term sums;
    /// What a GRU's reset gate scales.
    Term candidate;
  };

  Biases biases_of(const Directions& ways, Term x, int64_t units) const {
    const Term given = ways.own(3);
    const Term zeros = x.filled({ways.count(), units}, 0);
    if (!given) return {{}, linear_before_reset_ ? zeros.flatten() : Term()};
    const Term halves = given.reshape({ways.count(), 2, gates() * units});
    const Term recurrent = halves.at(1, 1);
    if (!linear_before_reset_) return {(halves.at(1, 0) + recurrent).flatten(), {}};
    return {(halves.at(1, 0) + concat({recurrent.slice(1, 0, 2 * units), zeros}, 1)).flatten(),
            recurrent.slice(1, 2 * units, units).flatten()};
  }

  std::vector<Term> run(const OnnxNode& node, const Directions& ways, int64_t units) const {
    const bool is_dynamic = cell_ == Cell::dynamic_lstm;
    const Term x = node.input(0).move_axis(batch_first_ ? 1 : 0, 0);
    const Biases biases = biases_of(ways, x, units);
    const Term inputs = is_dynamic ? ways.dynamic_product(x, 1, 8) + biases.sums
                                   : project(x, real(ways.matrix(1)), biases.sums);
    const Term weights = is_dynamic ? ways.dynamic_matrix(2, 10) : ways.matrix(2);
    const Term lengths = lengths_of(node, x.extent(0));
    const auto initial = [&](int index) {
      const Extents shape{x.extent(1), ways.count() * units};
      const Term state = ways.own(index, batch_first_ ? 1 : 0);
      return state ? state.move_axis(batch_first_ ? 0 : 1, 0).reshape(shape) : x.filled(shape, 0);
    };

    const std::span functions = activations_of(ways.first());
    op::Recurrence recurrence{.reverse = reversals_[ways.first()],
                              .bidirectional = ways.count() == 2,
                              .has_lengths = static_cast<bool>(lengths),
                              .clip = clip_,
                              .activation = functions[cell_ == Cell::rnn ? 0 : 1],
                              .quantized = static_cast<bool>(weights.quantization())};
    if (is_dynamic && recurrence.quantized)
      recurrence.precision = op::InputPrecision::asymmetric_int8_rows;
    if (cell_ == Cell::rnn)
      return inputs.apply_all(op::Rnn{recurrence}, {weights, initial(5), lengths});
    if (cell_ == Cell::gru) {
      return inputs.apply_all(op::Gru{recurrence, functions[0], linear_before_reset_},
                              {weights, initial(5), biases.candidate, lengths});
    }
    Term peepholes = ways.own(7);
    if (peepholes)
      peepholes = peepholes.reshape({ways.count(), 3 * units}).pad(1, 0, units).flatten();
    const op::Lstm lstm{.recurrence = recurrence,
                        .gates = coupled_ ? op::LstmGates::coupled_iofc : op::LstmGates::iofc,
                        .gate = functions[0],
                        .output = functions[2],
                        .has_peepholes = static_cast<bool>(peepholes)};
    return inputs.apply_all(lstm, {weights, initial(5), initial(6), peepholes, lengths});
  }

  Cell cell_;
  /// One entry for each direction.
  std::vector<bool> reversals_;
  std::optional<int64_t> units_;
  float clip_;
  bool batch_first_;
  bool linear_before_reset_;
  bool coupled_;
  std::vector<CellActivation> activations_;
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
      {"com.microsoft:DynamicQuantizeLSTM", 1, takes(3, 12).gives(3),
       recurrent<Cell::dynamic_lstm>},
  };
}

}  // namespace ulna::onnx
