#pragma once

#include <ulna/backend/ops/attributes.hpp>
#include <ulna/backend/ops/blocks.hpp>

// `Rnn`, `Gru` and `Lstm` take T steps of B sequences, in D directions, through G gates of H units,
// to O outputs. Their operands start alike, with the directions side by side, forwards first:
//
//   inputs [T, B, DGH]: each step's product with the input weights, and the biases
//   recurrent weights [DGH, O]
//   hidden [B, DO]
//
// Their results start with every hidden state [T, B, DO], and the last [B, DO].

namespace ulna::op {

enum class CellFunction : uint8_t {
  sigmoid,
  tanh,
  softplus,
  elu,  ///< These three are as in `UnaryKind`.
  hard_sigmoid,
  leaky_relu,
  clamp,             ///< From alpha to beta.
  softsign,          ///< x / (1 + |x|)
  affine,            ///< alpha * x + beta
  thresholded_relu,  ///< x > alpha ? x : 0
  scaled_tanh,       ///< alpha * tanh(beta * x)
};

struct CellActivation {
  CellFunction function = CellFunction::tanh;
  float alpha = 0;
  float beta = 0;

  bool operator==(const CellActivation&) const = default;
};

/// What every kind of cell has.
struct Recurrence {
  /// For a single direction.
  bool reverse = false;
  bool bidirectional = false;
  /// Whether the last operand is the int32 lengths [B], each from 0 to T. Steps past a sequence's
  /// end give zeros, and so do the last states of an empty one.
  bool has_lengths = false;
  /// Limits the magnitude of each gate's sum.
  float clip = HUGE_VALF;
  /// That of an RNN, or of the gate that proposes a new state.
  CellActivation activation{};
  /// Whether the matrices are constant, of 8 bits, and quantised as a whole or by row.
  bool quantized = false;
  /// What a product with such a matrix does with the state. It is never `int8_blocks`.
  InputPrecision precision = InputPrecision::floats;

  void fields(auto& field) {
    field("reverse", reverse);
    field("bidirectional", bidirectional);
    field("has_lengths", has_lengths);
    field("clip", clip);
    field("activation", activation.function);
    field("alpha", activation.alpha);
    field("beta", activation.beta);
    field("quantized", quantized);
    field("precision", precision);
  }
  bool operator==(const Recurrence&) const = default;
};

/// inputs, recurrent weights, hidden, (lengths) -> outputs, hidden. It has one gate.
struct Rnn {
  static constexpr std::string_view name = "rnn";

  Recurrence recurrence{};

  void fields(auto& field) { recurrence.fields(field); }
};

/// inputs, recurrent weights, hidden, (bias [DH]), (lengths) -> outputs, hidden. Its gates are
/// update, reset and candidate.
struct Gru {
  static constexpr std::string_view name = "gru";

  Recurrence recurrence{};
  CellActivation gate{CellFunction::sigmoid};
  /// Whether the reset gate scales the candidate's recurrent product plus the bias, which it then
  /// has. If not, it scales the state that goes into that product.
  bool linear_before_reset = false;

  void fields(auto& field) {
    recurrence.fields(field);
    field("gate_activation", gate.function);
    field("gate_alpha", gate.alpha);
    field("gate_beta", gate.beta);
    field("linear_before_reset", linear_before_reset);
  }
};

/// The order of an LSTM's input, forget, cell and output gates.
enum class LstmGates : uint8_t {
  ifco,
  fco,  ///< The input gate is one minus the forget gate.
  iofc,
  coupled_iofc,  ///< The forget gate is one minus the input gate, whatever its own weights.
};

/// inputs, recurrent weights, hidden, cell [B, DH], (peepholes [DGH]), (norm scales [DGH], norm
/// biases [DGH]), (projection [DO, H], bias [DO]), (lengths) -> outputs, hidden, cell.
struct Lstm {
  static constexpr std::string_view name = "lstm";
  static constexpr int newest_version = 2;

  Recurrence recurrence{};
  /// Limits each new cell state.
  Bounds cell_bounds{};
  LstmGates gates = LstmGates::ifco;
  CellActivation gate{CellFunction::sigmoid};
  /// Of the cell state, on its way out.
  CellActivation output{};
  /// Whether the recurrent weights are floats [DGH], which scale each unit's own state.
  bool diagonal = false;
  /// The output gate sees the new cell state, and the cell gate sees none.
  bool has_peepholes = false;
  /// Each gate's sums get a layer norm, with an epsilon of 1e-8.
  bool normalizes = false;
  bool projects = false;
  Bounds projection_bounds{};

  void fields(auto& field) {
    recurrence.fields(field);
    field("cell_min", cell_bounds.min);
    field("cell_max", cell_bounds.max);
    field("gates", gates);
    field("gate_activation", gate.function);
    field("gate_alpha", gate.alpha);
    field("gate_beta", gate.beta);
    field("output_activation", output.function);
    field("output_alpha", output.alpha);
    field("output_beta", output.beta);
    field("diagonal", diagonal);
    field("has_peepholes", has_peepholes);
    field("normalizes", normalizes);
    field("projects", projects);
    field("projection_min", projection_bounds.min);
    field("projection_max", projection_bounds.max);
  }
  int version(size_t /*inputs*/) const {
    return *this == Lstm{{recurrence.reverse}, cell_bounds} ? 1 : 2;
  }
  bool operator==(const Lstm&) const = default;
};

/// The part of LiteRT's integer LSTM that depends on its state. With H units and O outputs:
///   int32 products with the input [T, B, 4H], int8 hidden [B, O], int16 cell [B, H],
///   int8 recurrent weights [4H, O], int16 peepholes [4H], int16 norm scales [4H],
///   int32 norm biases [4H], float32 multipliers [4, 4], (int8 projection [O, H], int32 bias [O])
///   -> int8 outputs [T, B, O], hidden, cell.
/// Each gate has a row of multipliers, for its input, recurrent and peephole terms and its norm
/// scales. The cell's scale is a power of two, from 2^-15 to 2^-9. Encoded.
struct QuantizedLstm {
  static constexpr std::string_view name = "quantized_lstm";

  /// Whether the input gate is one minus the forget gate.
  bool coupled = false;
  bool normalizes = false;
  /// To the output before any projection.
  float inner_multiplier = 0;
  int inner_zero_point = 0;
  float projection_multiplier = 0;
  /// Limits on a stored magnitude, or 0 for none.
  int cell_clip = 0;
  int projection_clip = 0;

  void fields(auto& field) {
    field("coupled", coupled);
    field("normalizes", normalizes);
    field("inner_multiplier", inner_multiplier);
    field("inner_zero_point", inner_zero_point);
    field("projection_multiplier", projection_multiplier);
    field("cell_clip", cell_clip);
    field("projection_clip", projection_clip);
  }
};

/// The time filter of an SVDF, whose U units have F filters in all:
///   history [B, U, L], weights [U, L], bias [U], features [B, F] -> sums [B, U], history.
/// First each filter's stretch of the history drops its oldest value, and gains its feature.
struct Svdf {
  static constexpr std::string_view name = "svdf";
};

/// The same in LiteRT's integers: quantised int16 history, weights and (features), and an int32
/// bias -> int8 sums, (history). The operands' zero points are ignored. Encoded.
struct QuantizedSvdf {
  static constexpr std::string_view name = "quantized_svdf";
  static constexpr int newest_version = 2;

  static int version(size_t inputs) { return inputs > 3 ? 2 : 1; }
};

}  // namespace ulna::op
