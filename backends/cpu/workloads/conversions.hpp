#pragma once

#include "backends/cpu/workloads/map.hpp"

// The kernels that take elements from one type or quantisation to another.

namespace ulna::cpu {

/// Adds a stage that reads the last one's result, or else the step's first input.
void append_stage(MapStages& stages, const Mapping& mapping, DataType result);

/// Appends the stages of a cast, and says whether there are any.
bool append_cast(MapStages& stages, DataType from, DataType to, const kernels::Kernels& kernels);

/// These two serve 8 and 16 bits, and have no kernel for other types.
Mapping quantizing(DataType to, float scale, int32_t zero_point, Rounding rounding,
                   const kernels::Kernels& kernels);
Mapping dequantizing(DataType from, float scale, int32_t zero_point,
                     const kernels::Kernels& kernels);

/// For a `Quantize` or a `Dequantize` with a scale for each channel. Null if it has no kernel.
WorkloadPointer make_per_channel(const NodeView& node, const Target& target);

}  // namespace ulna::cpu
