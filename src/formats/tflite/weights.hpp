#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.hpp"

// The compressed forms in which TFLite stores constants. Each is checked at once, and expanded
// only when its elements are needed.

namespace ulna::tflite {

/// A sparse tensor is a tree, with one level for each axis and then for each axis of a block.
struct SparseLayout {
  struct Level {
    /// If not, every node has `extent` children.
    bool compressed = false;
    int64_t extent = 0;
    /// The children of node `i` are `indices[segments[i]]` up to `indices[segments[i + 1]]`.
    std::vector<int32_t> segments;
    std::vector<int32_t> indices;
  };

  /// The axis of each level. Those past the tensor's rank count the `blocked_axes`.
  std::vector<int32_t> order;
  std::vector<int32_t> blocked_axes;
  std::vector<Level> levels;
};

Constant densified(const Constant& leaves, const TensorInfo& info, SparseLayout layout);

/// The float32 values of integers of `bits` that have a scale, and perhaps a zero point, for each
/// `block`.
Constant dequantized_blocks(const Value& stored, int bits, const Shape& block, const Value& scales,
                            const std::optional<Value>& zero_points);

}  // namespace ulna::tflite
