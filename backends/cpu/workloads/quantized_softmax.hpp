#pragma once

#include "backends/cpu/workload.hpp"

namespace ulna::cpu {

WorkloadPointer make_quantized_softmax(const op::Softmax& op, AxisSplit split, const NodeView& node,
                                       const Target& target);

}  // namespace ulna::cpu
