#pragma once

#include "backends/cpu/workloads/map.hpp"

namespace ulna::cpu {

/// The kernels that compute an element-wise node, or none if it has no such kernels.
MapStages stages_of(const NodeView& node, const kernels::Kernels& kernels);

}  // namespace ulna::cpu
