#pragma once

#include "backends/cpu/products/layer.hpp"

namespace ulna::cpu {

/// Lays out a layer's `DynamicOperands` for its kernels, in each run.
class DynamicLayout {
 public:
  DynamicLayout(const Layer& layer, const NodeView& node);

  size_t scratch_bytes() const { return whole_lines(3 * length_ * kernels::unit_bytes); }
  DynamicTables fill(const Operands& operands, std::byte* scratch) const;

 private:
  template <class T>
  T* table_of(const Operands& operands, int input, int factor, std::byte* memory) const;
  template <class T>
  const std::byte* bias_of(const Operands& operands, std::byte* memory) const;

  const Layer& layer_;
  DynamicOperands inputs_;
  int64_t length_;
  bool one_scale_;
};

}  // namespace ulna::cpu
