#pragma once

#include <cstdint>

// The contract of the kernels of Fourier transforms. They work on up to a vector's worth of signals
// at once, whose elements alternate. They read and write whole vectors, so each array needs room
// for a vector more than it holds, and none may be both read and written.
namespace ulna::kernels {

struct Signals {
  float* real = nullptr;
  float* imaginary = nullptr;
};

/// One pass of Stockham's transform, which splits signals of `length` elements into `radix` shorter
/// ones. An element is `width` floats, one from each signal, and is `radix` times wider afterwards.
struct FourierPass {
  /// Each factor of the length costs its own size for every element.
  static constexpr int64_t max_radix = 31;

  Signals from;
  Signals to;
  int64_t length = 1;
  int64_t width = 1;
  int64_t radix = 2;
  /// Clockwise round the unit circle in `length * root_step` steps, as real and imaginary parts.
  const float* roots = nullptr;
  int64_t root_step = 1;
};

/// `to[i * to_stride] = from[i * from_stride] * factors[i] * scale`, for a vector of signals.
struct Modulation {
  /// Without imaginary parts, those are 0.
  Signals from;
  int64_t from_stride = 0;
  Signals to;
  int64_t to_stride = 0;
  int64_t count = 0;
  /// Real, or else as real and imaginary parts. Without any, they are 1.
  const float* factors = nullptr;
  bool has_complex_factors = false;
  float scale = 1;
};

struct FourierKernels {
  void (*split)(const FourierPass&);
  void (*modulate)(const Modulation&);
};

}  // namespace ulna::kernels
