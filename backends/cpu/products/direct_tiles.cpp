#include "backends/cpu/products/direct_tiles.hpp"

#include <cstring>

#include "backends/cpu/products/filler.hpp"

namespace ulna::cpu {
namespace {

constexpr int64_t side = kernels::Winograd::inputs;
constexpr int64_t window_side = 3;

/// The transforms' error is about a millionth of a tile's largest value. Below this size that is
/// never worth the time, even beside zeros.
constexpr float harmless = 256;
/// A larger value may be this many times those that a window sees.
constexpr float widest_range = 1024;
/// From here on it swamps even the windows that see it, wherever their weight for it is 0.
constexpr float huge = 1 << 24;

constexpr bool is_corner(int64_t tap) {
  return tap / window_side != 1 && tap % window_side != 1;
}

}  // namespace

void DirectTiles::keep_taps(const float* taps, int64_t count, float* kept) {
  for (int64_t tap = 0; tap < window_side * window_side; ++tap) {
    if (!is_corner(tap)) kept = std::copy_n(taps + tap * count, count, kept);
  }
}

void DirectTiles::restore_taps(const float* planes, const float* kept, int64_t count, float* taps) {
  for (int64_t tap = 0; tap < window_side * window_side; ++tap, taps += count) {
    if (!is_corner(tap)) {
      std::copy_n(std::exchange(kept, kept + count), count, taps);
      continue;
    }
    const bool top = tap < window_side;
    const bool left = tap % window_side == 0;
    const float* plane = planes + ((top ? 0 : side - 1) * side + (left ? 0 : side - 1)) * count;
    constexpr float first = kernels::Winograd::first_tap_divisor;
    const float scale = (top ? first : 1) * (left ? first : 1);
    std::transform(plane, plane + count, taps, [scale](float x) { return x * scale; });
  }
}

// Each pixel of a tile goes into just one of the planes at the corners, times 0.8 to 7.
float DirectTiles::largest_in(const Planes& transformed, int64_t tiles) const {
  float largest = 0;
  for (const int64_t plane : {int64_t{0}, side - 1, side * (side - 1), side * side - 1}) {
    const kernels::FloatRows rows{transformed.data + plane * transformed.plane_stride,
                                  spec_.channels, tiles, transformed.tile_stride};
    largest = std::max(largest, set_.largest_magnitude(rows));
  }
  return largest;
}

bool DirectTiles::may_be_spoilt(const Planes& transformed, int64_t tiles) const {
  return largest_in(transformed, tiles) >= harmless;
}

bool DirectTiles::is_spoilt(const Planes& transformed, const Image& input, int64_t line,
                            int64_t column) const {
  const float largest = largest_in(transformed, 1);
  if (largest < harmless || largest >= huge) return largest >= huge;
  // Every window sees one of the four pixels in the middle. At an edge, they move inside.
  const auto middle = [](const Slide& slide, int64_t output, int64_t which) {
    const int64_t last =
        std::min(std::max<int64_t>(slide.origin(output) + side / 2, 1), slide.input - 1);
    return std::max<int64_t>(last - which, 0);
  };
  for (int64_t i = 0; i < 4; ++i) {
    const std::byte* pixel =
        input.at(middle(spec_.rows, line, i / 2), middle(spec_.columns, column, i % 2));
    if (largest > widest_range * set_.largest_magnitude({pixel, spec_.channels})) return true;
  }
  return false;
}

void DirectTiles::gather(const Image& input, int64_t line, int64_t column, const Planes& to) const {
  const size_t bytes = spec_.channels * sizeof(float);
  for (int64_t i = 0; i < side * side; ++i) {
    const int64_t y = spec_.rows.origin(line) + i / side;
    const int64_t x = spec_.columns.origin(column) + i % side;
    std::byte* pixel = to.data + i * to.plane_stride;
    if (y >= 0 && y < spec_.rows.input && x >= 0 && x < spec_.columns.input) {
      std::memcpy(pixel, input.at(y, x), bytes);
    } else {
      std::memset(pixel, 0, bytes);
    }
  }
}

void DirectTiles::multiply(const Planes& gathered, int64_t line, int64_t count, const float* taps,
                           const kernels::Results& results,
                           const kernels::EpilogueParams& epilogue) const {
  std::array<kernels::Run, window_side * window_side> runs;
  for (int64_t tap = 0; tap < window_side * window_side; ++tap) {
    runs[tap] = {(tap / window_side * side + tap % window_side) * gathered.plane_stride,
                 spec_.channels};
  }
  const kernels::Gemm gemm{.input = gathered.data + line * side * gathered.plane_stride,
                           .rows = count,
                           .stride = gathered.plane_stride,
                           .runs = runs.data(),
                           .run_count = std::ssize(runs),
                           .weights = bytes_of(taps),
                           .results = results};
  if (spec_.has_tap) return multiply_without_filler(spec_, panels_, set_, gemm, epilogue);
  set_.floats.gemm(gemm, epilogue);
}

}  // namespace ulna::cpu
