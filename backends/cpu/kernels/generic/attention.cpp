#include "backends/cpu/kernels/generic/attention_dots.hpp"
#include "backends/cpu/kernels/generic/attention_tiles.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

ULNA_INLINE void turn_halves(const float* from, float* to, const float* cos, const float* sin,
                             int64_t pairs) {
  for_each_vector(pairs, [&](int64_t i, auto extent) {
    const Floats x = load(from + i, extent);
    const Floats y = load(from + pairs + i, extent);
    const Floats c = load(cos + i, extent);
    const Floats s = load(sin + i, extent);
    store(to + i, x * c - y * s, extent);
    store(to + pairs + i, x * s + y * c, extent);
  });
}

ULNA_INLINE void turn_neighbours(const float* from, float* to, const float* cos, const float* sin,
                                 int64_t pairs) {
  for_each_vector(2 * pairs, [&](int64_t i, auto extent) {
    const auto twice = [&](const float* table) {
      const Floats entries = load_lanes(table + i / 2, extent.count / 2);
      return shuffle<[](int lane) { return lane / 2; }>(entries, entries);
    };
    const Floats x = load(from + i, extent);
    const Floats crossed = shuffle<[](int lane) { return lane ^ 1; }>(x, x) * twice(sin);
    store(to + i, x * twice(cos) + ((lane_numbers & 1) != 0 ? crossed : -crossed), extent);
  });
}

[[gnu::flatten]] void rotate(const Rotation& shared) {
  const Rotation call = shared;
  const int64_t turned = 2 * call.pairs;
  for (int64_t row = 0; row < call.rows; ++row) {
    const float* from = call.from + row * call.from_stride;
    float* to = call.to + row * call.to_stride;
    const int64_t angles = row * call.angle_stride;
    if (call.adjacent) {
      turn_neighbours(from, to, call.cos + angles, call.sin + angles, call.pairs);
    } else {
      turn_halves(from, to, call.cos + angles, call.sin + angles, call.pairs);
    }
    for_each_vector(call.depth - turned, [&](int64_t i, auto extent) {
      store(to + turned + i, load(from + turned + i, extent), extent);
    });
  }
}

}  // namespace

const AttentionKernels attention{.tile_rows = tile_queries,
                                 .by_tiles = attend_by_tiles,
                                 .by_dots = attend_by_dots,
                                 .strictly = attend_strictly,
                                 .rotate = rotate};

}  // namespace ulna::kernels::ULNA_ISA
