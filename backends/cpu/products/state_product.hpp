#pragma once

#include <string>
#include <vector>

#include "backends/cpu/products/layer.hpp"
#include "backends/cpu/products/strips.hpp"

namespace ulna::cpu {

/// The product that a recurrent layer makes at every step: a few rows of state, times the
/// transpose of some rows of one of its matrices. Float32 weights are packed as panels, and
/// narrower ones as strips.
class StateProduct {
 public:
  /// Which rows of which input. Each of the `directions` has an equal part of the matrix.
  struct Weights {
    int input = 0;
    int directions = 1;
    /// Within a direction's part.
    Range rows;
  };

  struct Step {
    const Context& context;
    int direction = 0;
    kernels::InputRows state;
    /// Each row has room for `padded_columns`.
    float* products = nullptr;
    int64_t product_stride = 0;
    std::byte* staging = nullptr;
    /// What `pack` wrote, if the weights aren't constant.
    const std::byte* packed = nullptr;
    int threads = 1;
    /// Steps that take the weights in opposite orders find in the cache what the last one left.
    bool last_first = false;
  };

  StateProduct(const NodeView& node, const Weights& weights, op::InputPrecision precision,
               const Target& target);

  /// Such as "f32" or "i8*q8".
  std::string name() const;
  /// That of a panel or a strip.
  int64_t width() const { return width_; }
  int64_t padded_columns() const { return padded_columns_; }
  /// For one direction.
  int64_t weight_bytes() const;
  uint64_t staging_bytes(int64_t rows) const;
  /// What one step takes, roughly.
  double cycles(int64_t rows) const;

  /// The room that `pack` needs in each run, or 0 for constant weights.
  uint64_t packed_bytes() const { return is_constant_ ? 0 : all_panel_bytes(); }
  void pack(const std::byte* matrix, std::byte* to) const;

  /// For whole panels or strips. The results don't depend on the number of rows or of threads.
  void multiply(const Step& step, Range columns) const;

 private:
  int64_t panel_bytes() const { return width_ * depth_ * kernels::unit_bytes; }
  int64_t all_panel_bytes() const { return weights_.directions * weight_bytes(); }
  void make_strips(const NodeView& node, const Target& target);
  void multiply_panels(const Step& step, Range columns) const;
  void multiply_strips(const Step& step, const kernels::InputRows& input, Range columns) const;

  const kernels::Kernels* set_;
  Weights weights_;
  int64_t direction_rows_;
  int64_t depth_;
  bool is_constant_;
  bool asymmetric_;
  /// Null if the state stays in floats.
  const kernels::IntegerStrips* integers_ = nullptr;
  int64_t width_ = 0;
  int64_t padded_columns_ = 0;
  /// The columns that one call of a kernel takes, for strips.
  int64_t piece_ = 0;
  Buffer panels_;
  /// For each direction.
  std::vector<Strips> strips_;
  std::vector<Buffer> column_sums_;
};

}  // namespace ulna::cpu
