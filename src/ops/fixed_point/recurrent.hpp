#pragma once

#include <array>
#include <span>

#include <ulna/backend/context.hpp>
#include <ulna/tensor.hpp>

#include "ops/fixed_point/multiplier.hpp"

// The parts of LiteRT's integer recurrent cells that depend on their state.

namespace ulna::fixed_point {

/// An LSTM with 8-bit weights and hidden state, and 16-bit gates and cell state.
struct Lstm {
  /// An int32 holds any sum of this many products of bytes.
  static constexpr int64_t widest = 65536;

  /// What takes each term of a gate to the gate's scale.
  struct Gate {
    Multiplier input;
    Multiplier recurrent;
    Multiplier peephole;
    Multiplier norm;
    /// Stands in for a variance below 1.
    int32_t least_variance = 1;
  };

  /// Input, forget, cell and output.
  std::array<Gate, 4> gates{};
  /// Whether the input gate is one minus the forget gate.
  bool coupled = false;
  bool normalizes = false;
  bool projects = false;
  /// The cell state's scale is 2 to this power, which is from -15 to -9.
  int cell_exponent = -11;
  /// Clips are limits on a stored magnitude, or 0 for none.
  int32_t cell_clip = 0;
  /// To the output before any projection.
  Multiplier inner;
  int32_t inner_zero_point = 0;
  Multiplier projection;
  int32_t projection_clip = 0;
  int32_t hidden_zero_point = 0;

  /// With H units and O outputs:
  ///   int32 products with the input [T, B, 4H], int8 hidden [B, O], int16 cell [B, H],
  ///   int8 recurrent weights [4H, O], int16 peepholes [4H], int16 norm scales [4H],
  ///   int32 norm biases [4H], int8 projection [O, H], int32 projection bias [O]
  ///   -> int8 outputs [T, B, O], hidden, cell.
  void operator()(const Context& context, std::span<const Tensor> in,
                  std::span<const Tensor> out) const;
};

/// The time filter of an SVDF.
struct Svdf {
  Multiplier multiplier;
  int32_t zero_point = 0;

  /// int16 history [B, F, M], int16 weights [F, M], int32 bias [U] -> int8 [B, U].
  void operator()(const Context& context, std::span<const Tensor> in,
                  std::span<const Tensor> out) const;
};

}  // namespace ulna::fixed_point
