#include "ops/support/cell.hpp"

#include "base/fail.hpp"

namespace ulna::op {
namespace {

/// The index of the next operand, if it is `present`.
int next_operand(Cell::Operands& operands, bool present) {
  return present ? operands.count++ : Cell::absent;
}

Cell::Gates gates_in(LstmGates order) {
  switch (order) {
    case LstmGates::ifco: return {.admit = 0, .keep = 1, .candidate = 2, .output = 3, .count = 4};
    case LstmGates::fco: return {.keep = 0, .candidate = 1, .output = 2, .count = 3};
    case LstmGates::iofc: return {.admit = 0, .keep = 2, .candidate = 3, .output = 1, .count = 4};
    default: return {.admit = 0, .candidate = 3, .output = 1, .count = 4};
  }
}

}  // namespace

Cell::Cell(const Rnn& op) : recurrence(op.recurrence) {
  operands.lengths = next_operand(operands, recurrence.has_lengths);
}

Cell::Cell(const Gru& op)
    : kind(Kind::gru),
      recurrence(op.recurrence),
      gate_activation(op.gate),
      gates{.keep = 0, .candidate = 2, .reset = 1, .count = 3} {
  operands.bias = next_operand(operands, op.linear_before_reset);
  operands.lengths = next_operand(operands, recurrence.has_lengths);
}

Cell::Cell(const Lstm& op)
    : kind(Kind::lstm),
      recurrence(op.recurrence),
      gate_activation(op.gate),
      lstm(op),
      gates(gates_in(op.gates)) {
  operands.cell = next_operand(operands, true);
  operands.peepholes = next_operand(operands, op.has_peepholes);
  operands.norm_scales = next_operand(operands, op.normalizes);
  operands.norm_biases = next_operand(operands, op.normalizes);
  operands.projection = next_operand(operands, op.projects);
  operands.projection_bias = next_operand(operands, op.projects);
  operands.lengths = next_operand(operands, recurrence.has_lengths);
}

void check_lengths(std::span<const int32_t> lengths, int64_t steps) {
  for (const int32_t length : lengths) {
    check_argument(length >= 0 && length <= steps,
                   "a sequence's length is {}, but must be from 0 to the input's {} steps", length,
                   steps);
  }
}

}  // namespace ulna::op
