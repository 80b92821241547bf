#pragma once

#include <array>
#include <span>
#include <string_view>

#include "backends/cpu/workload.hpp"
#include "base/small_vector.hpp"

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
  /// Whether it is an error for the second input to hold a 0.
  bool divides = false;
};

/// One kernel among those that a step runs on each tile of its elements.
struct MapStage {
  /// The step's own input `i` is `i`, and the result of its stage `i` is `~i`.
  using Source = int8_t;

  Mapping mapping;
  std::array<Source, kernels::Map::max_inputs> sources{};
  int8_t source_count = 1;
  /// The size of an element of its result.
  int8_t bytes = 0;
};

/// The last one gives the step's result.
using MapStages = SmallVector<MapStage, 1>;

/// What one step can hold. Of its inputs, all but `Map::max_inputs` must have one element.
inline constexpr int max_map_stages = 16;
inline constexpr int max_map_inputs = 16;

/// The float32 kernel of this name, if there is one.
Mapping float_mapping(const kernels::Kernels& kernels, std::string_view name,
                      const kernels::MapConstants& constants = {});

/// Broadcasts the node's inputs, and shares its elements between threads.
WorkloadPointer make_map_workload(const MapStages& stages, const NodeView& node,
                                  const Target& target);

/// The same for a pass within another step, over some of its operands.
WorkloadPointer make_map_workload(const Mapping& mapping, std::span<const TensorView> inputs,
                                  const NodeView& node, const Target& target);

}  // namespace ulna::cpu
