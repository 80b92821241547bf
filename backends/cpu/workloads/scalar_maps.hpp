#pragma once

#include <cstddef>

#include <ulna/backend/ops/elementwise.hpp>

#include "backends/cpu/kernels/maps.hpp"

// Element-wise kernels on indices, masks and float64, which are too rare to be compiled for each
// instruction set. Each function gives null if it has none for the types.

namespace ulna::cpu {

kernels::MapKernel scalar_unary(UnaryKind kind, DataType type);

/// It ignores the operator's bounds. No integer divisor may be 0.
kernels::MapKernel scalar_binary(BinaryKind kind, DataType type);

/// Between `min` and `max`, which must be values of the type.
kernels::MapKernel scalar_clamp(DataType type);

kernels::MapKernel scalar_select(size_t element_bytes);

kernels::MapKernel scalar_cast(DataType from, DataType to);

/// The table starts at the input's lowest value.
kernels::MapKernel scalar_lookup(DataType from, size_t entry_bytes);

}  // namespace ulna::cpu
