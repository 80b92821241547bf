#include "backends/cpu/kernels/resampling.hpp"

#include "backends/cpu/kernels/simd/simd.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

ULNA_INLINE void blend(const float* a, const float* b, float fraction, int64_t count, float* to) {
  for_each_vector(count, [&](int64_t i, auto extent) {
    const Floats low = load(a + i, extent);
    // An infinity would turn to NaN on its way through the formula.
    store(to + i, fraction == 0 ? low : low + (load(b + i, extent) - low) * fraction, extent);
  });
}

[[gnu::flatten]] void resample(const float* line, int64_t channels, const Sample* samples,
                               int64_t count, float* to) {
  for (int64_t i = 0; i < count; ++i) {
    const auto [low, high, fraction] = samples[i];
    if (channels == 1) {
      to[i] = fraction == 0 ? line[low] : line[low] + (line[high] - line[low]) * fraction;
    } else {
      blend(line + low * channels, line + high * channels, fraction, channels, to + i * channels);
    }
  }
}

}  // namespace

const ResamplingKernels resampling{.resample = resample, .blend = blend};

}  // namespace ulna::kernels::ULNA_ISA
