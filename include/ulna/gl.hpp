#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <variant>

#include <ulna/tensor.hpp>

// An application's own OpenGL ES objects, as the inputs and outputs of `Session::run_gl`. The
// session must list the `gles` back end, with the option `context` set to `current`.

namespace ulna {

/// A tensor's dense elements, from `offset` bytes into a buffer.
struct GlBuffer {
  uint32_t name = 0;
  size_t offset = 0;
};

/// The first level of a 2-D texture with 8 bits to a channel, as an input that is one picture. It
/// is stretched to the input's size, and each channel becomes `(pixel - mean) / deviation`, for
/// pixels of 0 to 255. That is quantised if the input is.
struct GlTexture {
  uint32_t name = 0;
  /// In the order of the input's channels. Every model has its own, so there is no default.
  std::array<float, 4> mean{};
  std::array<float, 4> deviation{};
  /// Whether the input has blue first.
  bool bgr = false;
  /// Whether the texture's first row is the picture's bottom one, as it is after rendering.
  bool bottom_first = false;
};

using GlOperand = std::variant<Tensor, GlBuffer, GlTexture>;

}  // namespace ulna
