#pragma once

#include <cstdint>

#include "graph/term.hpp"

// Lowerings that only move elements. Axes are checked, and may be negative.

namespace ulna::lower {

/// `count` indices along `axis` from `start`, one integer that may be computed at run time.
Term slice_from(Term x, int64_t axis, Term start, Extent count);

/// Reverses the first `lengths[i]` steps of each sequence `i`.
Term reverse_sequences(Term x, Term lengths, int64_t batch_axis, int64_t time_axis);

/// How `1 2 3` goes on to the right.
enum class Border : uint8_t {
  reflect,    ///< 2 1
  symmetric,  ///< 3 2
  edge,       ///< 3 3
  wrap,       ///< 1 2
};

/// Negative amounts crop, which happens first.
Term pad(Term x, const Extents& before, const Extents& after, Border border);

Term tile(Term x, const Extents& repeats);

/// How the channels of the deep tensor are ordered.
enum class DepthOrder : uint8_t {
  block_major,    ///< Row in the block, column, channel: TensorFlow, and ONNX's DCR.
  channel_major,  ///< Channel, row, column: PyTorch, and ONNX's CRD.
};

/// Both take [N, H, W, C].
Term depth_to_space(Term x, int64_t block, DepthOrder order);
Term space_to_depth(Term x, int64_t block, DepthOrder order);

}  // namespace ulna::lower
