#pragma once

#include "formats/tflite/node.hpp"

namespace ulna::tflite {

/// Whether the node pads so that a stride of 1 keeps the size. If not, it doesn't pad.
bool pads_to_same(const Operator& source);

/// Checks the padding and the fused activation.
void check_window(const Operator& source);

/// A window of `size`, with the node's strides and dilations and no padding.
Window unpadded_window(const Settings& settings, const Shape& size);

/// The same, padded as the node says for `input`.
MovingWindow window_over(const TfliteNode& node, const Extents& input, const Shape& size);

/// Crops or extends a transposed convolution of `input` to give `output`.
void fit_transposed(MovingWindow& window, const Extents& input, const Extents& output, bool same);

}  // namespace ulna::tflite
