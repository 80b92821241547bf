#pragma once

#include "backends/cpu/workload.hpp"

namespace ulna::cpu {

/// Whether this sums plain int32 or int64, as counting the entries of a mask does.
bool is_integer_sum(const op::Reduce& op, const TensorInfo& input);
/// The axes must be neighbours.
WorkloadPointer make_integer_sum(const op::Reduce& op, const TensorInfo& input);

}  // namespace ulna::cpu
