#pragma once

#include <cstdint>

// What any model must keep within, besides `Shape::max_rank`. docs/embedding.md lists these.

namespace ulna::limits {

/// In a file, once its calls are expanded.
inline constexpr int64_t nodes = 1'000'000;

/// Of the file that calls stand for, and of the tables that branches need.
inline constexpr int64_t expanded_bytes = int64_t{64} << 20;

/// Of branches, loops and calls. Importers recurse this deep.
inline constexpr int nesting = 64;

/// Small enough that strides and offsets, and modest multiples of them, can't overflow.
inline constexpr int64_t tensor_bytes = int64_t{1} << 40;

/// The newest version of ONNX's own domain whose changes are implemented.
inline constexpr int onnx_opset = 29;

}  // namespace ulna::limits
