#pragma once

#include "backends/cpu/workload.hpp"

namespace ulna::cpu {

/// An element-wise kernel, ready for its operands.
struct Mapping {
  /// Null if there is none for the node.
  kernels::MapKernel kernel = nullptr;
  /// Roughly, for each element.
  double cycles = 0.25;
  kernels::MapConstants constants{};
  /// Stands in for the node's inputs after the first, and becomes `constants.table`.
  Constant table{};
  /// Whether the kernel reads only the node's first input.
  bool unary = false;
};

/// The float32 kernel of this name, if there is one.
Mapping float_mapping(const kernels::Kernels& kernels, std::string_view name,
                      const kernels::MapConstants& constants = {});

/// Broadcasts the node's inputs, and shares its elements between threads.
WorkloadPointer make_map_workload(const Mapping& mapping, const NodeView& node,
                                  const Target& target);
/// The same for a pass within another step, over some of its operands.
WorkloadPointer make_map_workload(const Mapping& mapping, std::span<const TensorView> inputs,
                                  const NodeView& node, const Target& target);

}  // namespace ulna::cpu
