#include "formats/tflite/operators/windows.hpp"

#include "base/arithmetic.hpp"
#include "graph/axes.hpp"

namespace ulna::tflite {

bool pads_to_same(const Operator& source) {
  const int64_t padding = source.settings.integer("padding");
  check_supported(padding == 0 || padding == 1, "padding of kind {}", padding);
  return padding == 0;
}

void check_window(const Operator& source) {
  pads_to_same(source);
  check_activation(source);
}

Window unpadded_window(const Settings& settings, const Shape& size) {
  Window window = Window::dense(size);
  window.stride = {settings.integer("stride_h"), settings.integer("stride_w")};
  window.dilation = {settings.integer("dilation_h", 1), settings.integer("dilation_w", 1)};
  if (size.rank() == 3) {
    window.stride.insert(0, settings.integer("stride_d"));
    window.dilation.insert(0, settings.integer("dilation_d", 1));
  }
  return window;
}

MovingWindow window_over(const TfliteNode& node, const Extents& input, const Shape& size) {
  MovingWindow window = unpadded_window(node.settings, size);
  if (pads_to_same(node.source)) lower::pad_to_same(window, input);
  return window;
}

void fit_transposed(MovingWindow& window, const Extents& input, const Extents& output, bool same) {
  lower::require_rank(input, window.rank() + 2, "the input");
  lower::require_rank(output, window.rank() + 2, "the output");
  if (same) lower::pad_to_same(window, output);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t reach = checked_mul(window.size[axis] - 1, window.dilation[axis]) + 1;
    const Extent whole = (input[axis + 1] - 1) * window.stride[axis] + reach;
    check_model(output[axis + 1] >= 0, "the output can't have shape {}", output);
    window.pad_after[axis] = whole - window.pad_before[axis] - output[axis + 1];
  }
}

}  // namespace ulna::tflite
