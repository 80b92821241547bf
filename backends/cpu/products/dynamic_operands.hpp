#pragma once

#include <optional>

#include "backends/cpu/products/layer.hpp"
#include "base/hash_map.hpp"

namespace ulna::cpu {

/// Lays out a layer's `DynamicOperands` for its kernels, in each run.
class DynamicLayout {
 public:
  DynamicLayout(const Layer& layer, const NodeView& node, const Target& target);

  uint64_t scratch_bytes() const {
    return tables_bytes() + packed_bytes_ + whole_lines(refiltered_bytes_);
  }
  DynamicTables fill(const Operands& operands, std::byte* scratch) const;

 private:
  uint64_t tables_bytes() const { return whole_lines(3 * length_ * kernels::unit_bytes); }
  template <class T>
  T* table_of(const Operands& operands, int input, int factor, std::byte* memory) const;
  template <class T>
  const std::byte* bias_of(const Operands& operands, std::byte* memory) const;

  const Layer& layer_;
  const DynamicOperands& inputs_;
  int64_t length_;
  bool one_scale_;
  /// For weights.
  uint64_t packed_bytes_ = 0;
  uint64_t refiltered_bytes_ = 0;
  int64_t parts_ = 0;
  int packing_threads_ = 1;
};

/// Finds the multiplications of a constant list by a scalar that give a layer its bias and scales.
class FactorMatcher {
 public:
  explicit FactorMatcher(const SubgraphView& subgraph);

  struct Factors {
    NodeView node;
    TensorView list;
    TensorView scalar;
  };
  /// Nothing if `operand` is computed otherwise, or has another use.
  std::optional<Factors> match(const TensorView& operand) const;

 private:
  /// By the ids of their results.
  HashMap<int32_t, Factors> products_;
};

}  // namespace ulna::cpu
