#pragma once

#include <ulna/backend/ops/attributes.hpp>

namespace ulna::op {

/// gates [T, B, 4H] (the input's projection, with biases), recurrent weights [4H, H], hidden
/// [B, H], cell [B, H] -> all hidden states [T, B, H], last hidden, last cell. Gates are ordered
/// input, forget, cell, output, and use sigmoid and tanh. `cell_bounds` limits each new cell state.
struct Lstm {
  static constexpr std::string_view name = "lstm";

  bool reverse = false;
  Bounds cell_bounds{};

  void fields(auto& field) {
    field("reverse", reverse);
    field("cell_min", cell_bounds.min);
    field("cell_max", cell_bounds.max);
  }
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

/// The time filter of LiteRT's integer SVDF: quantised int16 history [B, U, L] and weights [U, L],
/// int32 bias [U] -> int8 [B, U]. The operands' zero points are ignored. Encoded.
struct QuantizedSvdf {
  static constexpr std::string_view name = "quantized_svdf";
};

}  // namespace ulna::op
