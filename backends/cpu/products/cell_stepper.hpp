#pragma once

#include <array>
#include <optional>
#include <string>

#include "backends/cpu/kernels/recurrent.hpp"
#include "backends/cpu/products/state_product.hpp"
#include "backends/cpu/workloads/map.hpp"
#include "ops/support/cell.hpp"

namespace ulna::cpu {

/// Sequences that take their steps together, in one direction, and the memory that they work in.
struct SequenceBand {
  /// So many repay fetching the weights.
  static constexpr int64_t max_rows = 48;

  const Operands& operands;
  int direction = 0;
  /// The threads that share each product.
  int threads = 1;
  /// What `CellStepper::pack` wrote.
  const std::byte* packed = nullptr;

  /// The states, with a row of `CellStepper::stride` for each sequence.
  float* hidden = nullptr;
  float* cell = nullptr;
  /// What goes into a step's second product.
  float* inner = nullptr;
  float* products = nullptr;
  float* gates = nullptr;
  std::byte* staging = nullptr;

  /// The sequences that haven't ended, which come first, and what the step adds to their gates.
  int64_t rows = 0;
  std::array<const float*, max_rows> inputs;
  /// How far on the next step's inputs are.
  int64_t ahead = 0;
  bool is_odd_step = false;
};

/// Takes a band through one step of an RNN, a GRU or an LSTM.
class CellStepper {
 public:
  /// For bands of up to `rows` sequences.
  CellStepper(const op::Cell& cell, const NodeView& node, const Target& target, int64_t rows);

  const op::Cell& cell() const { return cell_; }
  int64_t units() const { return units_; }
  int64_t outputs() const { return outputs_; }
  int64_t stride() const { return stride_; }
  /// That of the weights.
  std::string name() const { return first_ ? first_->name() : "diagonal"; }
  /// What a step takes, roughly: in its first product, and in all.
  double product_cycles(int64_t rows) const { return first_ ? first_->cycles(rows) : 0; }
  double cycles(int64_t rows) const;

  /// Weights that aren't constant are packed once in each run, for all its bands.
  uint64_t packed_bytes() const;
  void pack(const Operands& operands, std::byte* to) const;

  uint64_t band_bytes() const { return offsets_.end; }
  /// Gives the band its parts of so many bytes.
  void place(SequenceBand& band, std::byte* memory) const;
  void step(const SequenceBand& band) const;

 private:
  struct Offsets {
    uint64_t cell = 0;
    uint64_t inner = 0;
    uint64_t products = 0;
    uint64_t gates = 0;
    uint64_t staging = 0;
    uint64_t end = 0;
  };

  void make_products(const NodeView& node, const Target& target);
  void lay_out_band(int64_t rows);
  /// The direction's part of an operand that has `length` floats for each.
  static const float* part_of(const SequenceBand& band, int input, int64_t length);

  void multiply_first(const SequenceBand& band, Range columns) const;
  void multiply_second(const SequenceBand& band, float* products) const;
  void multiply_diagonal(const SequenceBand& band) const;
  /// Makes both products of a GRU that resets its state between them.
  void multiply_with_reset(const SequenceBand& band) const;
  void project(const SequenceBand& band) const;

  kernels::CellRows cell_rows(const SequenceBand& band, Range rows) const;
  void finish_usual_rows(const SequenceBand& band, Range rows) const;

  // For any activations, a pass at a time.
  void activate(const Mapping& function, const float* from, float* to, int64_t rows) const;
  void multiply_rows(const float* a, const float* b, float* to, int64_t rows) const;
  /// Writes a gate's values for some rows, and gives them. They are null if it lacks the gate.
  const float* open(const SequenceBand& band, Range rows, int gate, float* values,
                    const float* reset = nullptr) const;
  void blend(const SequenceBand& band, Range rows, const float* candidate, float* state) const;
  void finish_rows(const SequenceBand& band, Range rows) const;

  op::Cell cell_;
  const kernels::Kernels& set_;
  /// Whether one kernel has all its activations.
  bool is_usual_;
  int64_t units_;
  int64_t outputs_;
  int64_t stride_;
  int64_t product_stride_ = 0;
  /// The rows whose gates fit in the first-level cache together.
  int64_t group_rows_ = 1;
  /// The columns of each half of an update gate that is multiplied in halves, or else 0.
  int64_t half_update_ = 0;
  Offsets offsets_;
  /// Diagonal weights have no first product. The second is an LSTM's projection, or the candidate's
  /// in a GRU that resets its state.
  std::optional<StateProduct> first_;
  std::optional<StateProduct> second_;
  Mapping candidate_;
  Mapping gate_;
  Mapping output_;
  Mapping multiply_;
  Mapping add_projection_bias_;
};

}  // namespace ulna::cpu
