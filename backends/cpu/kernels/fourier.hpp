#pragma once

#include <cstdint>

// The contract of the kernels of Fourier transforms.
namespace ulna::kernels {

struct FourierKernels {
  /// Transforms a signal in each lane, in place. Real and imaginary vectors alternate, as do the
  /// parts of the first half of the `roots` of unity. `length` is a power of two.
  void (*transform)(float* signals, int64_t length, const float* roots, float scale);
};

}  // namespace ulna::kernels
