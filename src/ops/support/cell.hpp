#pragma once

#include <cstdint>
#include <span>

#include <ulna/backend/ops/recurrent.hpp>

namespace ulna::op {

/// An `Rnn`, a `Gru` or an `Lstm` in one form, for code that steps through them all alike.
struct Cell {
  enum class Kind : uint8_t { rnn, gru, lstm };
  static constexpr float epsilon = 1e-8F;
  static constexpr int absent = -1;

  /// The index of each operand among the node's inputs.
  struct Operands {
    static constexpr int inputs = 0;
    static constexpr int recurrent = 1;
    static constexpr int hidden = 2;
    int cell = absent;
    int bias = absent;
    int peepholes = absent;
    int norm_scales = absent;
    int norm_biases = absent;
    int projection = absent;
    int projection_bias = absent;
    int lengths = absent;
    int count = 3;
  };

  /// The index of each gate. A GRU's update gate is its `keep`.
  struct Gates {
    /// If one of these two is absent, it is one minus the other.
    int admit = absent;
    int keep = absent;
    int candidate = 0;
    int output = absent;
    int reset = absent;
    int count = 1;
  };

  explicit Cell(const Rnn& op);
  explicit Cell(const Gru& op);
  explicit Cell(const Lstm& op);

  int directions() const { return recurrence.bidirectional ? 2 : 1; }
  bool goes_backwards(int64_t direction) const { return recurrence.reverse || direction == 1; }

  Kind kind = Kind::rnn;
  Recurrence recurrence;
  CellActivation gate_activation{};
  /// For the other kinds, it is as by default.
  Lstm lstm{};
  Operands operands{};
  Gates gates{};
};

/// Throws `invalid_argument` unless each is from 0 to `steps`.
void check_lengths(std::span<const int32_t> lengths, int64_t steps);

}  // namespace ulna::op
