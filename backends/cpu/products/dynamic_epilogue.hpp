#pragma once

#include "backends/cpu/products/layer.hpp"

namespace ulna::cpu {

/// Lays out a layer's `DynamicOperands` for the kernels, in each run.
class DynamicEpilogueTables {
 public:
  DynamicEpilogueTables(const LayerSpec& spec, const NodeView& node);

  size_t scratch_bytes() const { return whole_lines(3 * length_ * kernels::unit_bytes); }
  kernels::DynamicEpilogueParams fill(const Operands& operands, std::byte* scratch) const;

 private:
  DynamicOperands inputs_;
  int64_t filters_;
  int64_t length_;
  bool one_scale_;
};

}  // namespace ulna::cpu
