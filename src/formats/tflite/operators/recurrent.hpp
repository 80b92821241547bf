#pragma once

#include <array>

#include "formats/tflite/node.hpp"

// What the float and the integer forms of the recurrent operators share.

namespace ulna::tflite {

/// An LSTM's gates, in the order of their inputs.
enum Gate : uint8_t { input_gate, forget_gate, cell_gate, output_gate };
inline constexpr std::array all_gates{input_gate, forget_gate, cell_gate, output_gate};

/// Which inputs of a node belong to one LSTM. An index of -1 is an input that it lacks.
struct LstmInputs {
  int first = 1;
  int hidden = 18;
  int first_norm = 20;
  int first_auxiliary = -1;

  int weights(Gate gate) const { return first + gate; }
  int recurrent(Gate gate) const { return first + 4 + gate; }
  int peephole(Gate gate) const {
    return gate == cell_gate ? -1 : first + 8 + (gate == output_gate ? 2 : gate);
  }
  int bias(Gate gate) const { return first + 11 + gate; }
  int projection() const { return first + 15; }
  int projection_bias() const { return first + 16; }
  int cell() const { return hidden + 1; }
  int norm(Gate gate) const { return first_norm < 0 ? -1 : first_norm + gate; }
  int auxiliary(Gate gate) const { return first_auxiliary + gate; }
};

/// The variable tensor that is input `index`, as [batch, width].
Term state_input(const TfliteNode& node, int index, int64_t batch, int64_t width);

/// int8 steps [T, B, I] -> their outputs [T, B, O]. Updates the state.
Term integer_lstm(const TfliteNode& node, Term steps);
void check_integer_lstm(const Operator& source);

/// The shapes in an SVDF, which keeps the last `memory` values of each of its `filters`.
struct SvdfSizes {
  explicit SvdfSizes(const TfliteNode& node);

  int64_t batch;
  int64_t filters;
  int64_t memory;
  int64_t units;
};

struct SvdfOperands {
  Term weights;
  Term bias;
  Term features;
};

/// Applies the core operator `op` to an SVDF's state, and updates that.
Term filter_history(const TfliteNode& node, const SvdfSizes& sizes, const Op& op,
                    const SvdfOperands& operands);

Term integer_svdf(const TfliteNode& node);

}  // namespace ulna::tflite
