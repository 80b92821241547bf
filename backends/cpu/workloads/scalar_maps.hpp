#pragma once

#include "backends/cpu/workloads/map.hpp"

namespace ulna::cpu {

/// A plain loop for an element-wise node on indices, masks or 16-bit integers, which are too rare
/// to have vector kernels in each instruction set. The kernel is null if there is none either.
Mapping scalar_mapping(const NodeView& node);

}  // namespace ulna::cpu
