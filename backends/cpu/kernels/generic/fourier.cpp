#include "backends/cpu/kernels/fourier.hpp"

#include "backends/cpu/kernels/simd/simd.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

struct Complexes {
  Floats real;
  Floats imaginary;

  ULNA_INLINE static Complexes read(Signals from, int64_t index) {
    return {load(from.real + index), load(from.imaginary + index)};
  }
  ULNA_INLINE void write(Signals to, int64_t index) const {
    store(to.real + index, real);
    store(to.imaginary + index, imaginary);
  }
  ULNA_INLINE Complexes operator+(Complexes b) const {
    return {real + b.real, imaginary + b.imaginary};
  }
  ULNA_INLINE Complexes operator-(Complexes b) const {
    return {real - b.real, imaginary - b.imaginary};
  }
  /// By the number whose two parts are at `factor`.
  ULNA_INLINE Complexes times(const float* factor) const {
    return {multiply_add(real, floats(factor[0]), -(imaginary * factor[1])),
            multiply_add(real, floats(factor[1]), imaginary * factor[0])};
  }
};

/// Calls `butterfly(read, write)` for each vector of each of the first `length / radix` elements.
/// A part of a vector spills over what follows, so this goes in an order that writes that later.
template <class Butterfly>
ULNA_INLINE void for_each_butterfly(const FourierPass& pass, int64_t radix, Butterfly butterfly) {
  const int64_t count = pass.length / radix;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t lane = (pass.width - 1) / lanes * lanes; lane >= 0; lane -= lanes) {
      const auto read = [&](int64_t k) {
        return Complexes::read(pass.from, (i + k * count) * pass.width + lane);
      };
      const auto write = [&](int64_t k, Complexes x) {
        if (k > 0) x = x.times(pass.roots + 2 * i * k * pass.root_step);
        x.write(pass.to, (i * radix + k) * pass.width + lane);
      };
      butterfly(read, write);
    }
  }
}

[[gnu::flatten]] void split_signals(const FourierPass& shared) {
  const FourierPass pass = shared;
  if (pass.radix == 4) {
    return for_each_butterfly(pass, 4, [](auto read, auto write) {
      const Complexes even_sum = read(0) + read(2);
      const Complexes even_difference = read(0) - read(2);
      const Complexes odd_sum = read(1) + read(3);
      const Complexes odd_difference = read(1) - read(3);
      const Complexes turned{odd_difference.imaginary, -odd_difference.real};
      write(0, even_sum + odd_sum);
      write(1, even_difference + turned);
      write(2, even_sum - odd_sum);
      write(3, even_difference - turned);
    });
  }
  const int64_t radix = pass.radix;
  const int64_t root_stride = 2 * pass.length / radix * pass.root_step;
  for_each_butterfly(pass, radix, [&](auto read, auto write) {
    for (int64_t k = 0; k < radix; ++k) {
      Complexes sum = read(0);
      for (int64_t j = 1, turn = k; j < radix; ++j, turn += turn + k < radix ? k : k - radix)
        sum = sum + (k == 0 ? read(j) : read(j).times(pass.roots + turn * root_stride));
      write(k, sum);
    }
  });
}

[[gnu::flatten]] void modulate(const Modulation& shared) {
  const Modulation call = shared;
  for (int64_t i = 0; i < call.count; ++i) {
    Complexes x{load(call.from.real + i * call.from_stride), Floats{}};
    if (call.from.imaginary != nullptr)
      x.imaginary = load(call.from.imaginary + i * call.from_stride);
    float scale = call.scale;
    if (call.has_complex_factors) {
      x = x.times(call.factors + 2 * i);
    } else if (call.factors != nullptr) {
      scale *= call.factors[i];
    }
    Complexes{x.real * scale, x.imaginary * scale}.write(call.to, i * call.to_stride);
  }
}

}  // namespace

const FourierKernels fourier{.split = split_signals, .modulate = modulate};

}  // namespace ulna::kernels::ULNA_ISA
