#include "backends/cpu/kernels/fourier.hpp"

#include "backends/cpu/kernels/simd/simd.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

void transform(float* signals, int64_t length, const float* roots, float scale) {
  struct Complex {
    Floats real;
    Floats imaginary;
  };
  const auto at = [&](int64_t index) { return signals + 2 * lanes * index; };
  // Put the elements in bit-reversed order.
  for (int64_t i = 0, reversed = 0; i < length; ++i) {
    if (i <= reversed) {
      const auto a = load<Complex>(at(i));
      const auto b = load<Complex>(at(reversed));
      store(at(i), Complex{b.real * scale, b.imaginary * scale});
      store(at(reversed), Complex{a.real * scale, a.imaginary * scale});
    }
    reversed ^= length - (length >> (__builtin_ctzll(i + 1) + 1));
  }
  for (int64_t half = 1, step = length; half < length; half *= 2, step /= 2) {
    for (int64_t first = 0; first < length; first += 2 * half) {
      for (int64_t i = 0; i < half; ++i) {
        const float* root = roots + i * step;
        const auto a = load<Complex>(at(first + i));
        const auto b = load<Complex>(at(first + i + half));
        const Floats real = b.real * root[0] - b.imaginary * root[1];
        const Floats imaginary = b.real * root[1] + b.imaginary * root[0];
        store(at(first + i), Complex{a.real + real, a.imaginary + imaginary});
        store(at(first + i + half), Complex{a.real - real, a.imaginary - imaginary});
      }
    }
  }
}

}  // namespace

const FourierKernels fourier{.transform = transform};

}  // namespace ulna::kernels::ULNA_ISA
