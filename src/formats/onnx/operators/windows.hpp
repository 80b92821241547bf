#pragma once

#include <optional>
#include <string_view>

#include "formats/onnx/node_reader.hpp"
#include "graph/axes.hpp"

// What convolutions and pools share. ONNX's images are channels-first with any number of spatial
// axes, and the core's are channels-last with two or three.

namespace ulna::onnx {

/// The attributes of a sliding window. Those that are absent are empty.
struct WindowAttributes {
  static WindowAttributes read(NodeReader& reader);

  /// The window of size `kernel`, with the padding that the attributes list.
  Window stated(const Shape& kernel) const;
  /// The same with any automatic padding for the channels-first `input`.
  MovingWindow over(const Extents& input, const Shape& kernel) const;

  Shape size;
  Shape stride;
  Shape dilation;
  Shape pad_before;
  Shape pad_after;
  std::optional<lower::OddPadding> same;
};

/// A list attribute with an entry, from `least` up to what an int32 holds, for each spatial axis.
Shape read_measures(NodeReader& reader, std::string_view name, int64_t least);

/// `list`, which must have `rank` entries, or `fill` for each if it is empty.
Shape per_axis(const Shape& list, int rank, int64_t fill);

/// The extents after the batch and the channels.
Extents spatial_extents(const Extents& shape);

// The core's forms. One spatial axis becomes an image of one row.
Term to_core(Term image);
MovingWindow to_core(MovingWindow window);
/// Back to channels-first, with `rank` axes.
Term from_core(Term image, int rank);

/// The pool inside ONNX Runtime's QLinearAveragePool. Unlike ONNX's own, it heeds `ceil_mode` under
/// VALID padding, and with `count_include_pad` always divides by the whole window.
Lower read_contrib_average_pool(NodeReader& reader);

}  // namespace ulna::onnx
