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

/// For `Count` vectors of columns, from `first` on.
template <int Count, class Extent>
ULNA_INLINE void update_columns(const StateUpdate& call, int64_t first, Extent extent) {
  const auto decay = [&](int64_t row) { return call.decays[row * call.decay_step]; };
  Floats values[Count]{};
  for (int64_t row = 0; call.rate != nullptr && row < call.depth; ++row) {
    const Floats key = floats(call.key[row] * decay(row));
    const float* cells = call.state + row * call.stride + first;
    ULNA_UNROLL
    for (int v = 0; v < Count; ++v)
      values[v] = multiply_add(load(cells + v * lanes, extent), key, values[v]);
  }
  ULNA_UNROLL
  for (int v = 0; v < Count; ++v)
    values[v] =
        (load(call.value + first + v * lanes, extent) - values[v]) * (call.rate ? *call.rate : 1);
  for (int64_t head = 0; head < call.heads; ++head) {
    const float* query = call.queries + head * call.depth;
    Floats sums[Count]{};
    for (int64_t row = 0; row < call.depth; ++row) {
      const Floats kept = floats(decay(row));
      const Floats key = floats(call.key[row]);
      const Floats asked = floats(query[row]);
      ULNA_UNROLL
      for (int v = 0; v < Count; ++v) {
        float* cells = call.state + row * call.stride + first + v * lanes;
        Floats x = load(cells, extent);
        if (head == 0) store(cells, x = multiply_add(key, values[v], x * kept), extent);
        sums[v] = multiply_add(x, asked, sums[v]);
      }
    }
    ULNA_UNROLL
    for (int v = 0; v < Count; ++v)
      store(call.results + head * call.stride + first + v * lanes, sums[v] * call.scale, extent);
  }
}

[[gnu::flatten]] void update_state(const StateUpdate& shared) {
  const StateUpdate call = shared;
  int64_t first = 0;
  for (; first + 4 * lanes <= call.columns; first += 4 * lanes)
    update_columns<4>(call, first, Whole{});
  for (; first < call.columns; first += lanes)
    update_columns<1>(call, first, Part{least<int64_t>(call.columns - first, lanes)});
}

}  // namespace

const AttentionKernels attention{.tile_rows = tile_queries,
                                 .by_tiles = attend_by_tiles,
                                 .by_dots = attend_by_dots,
                                 .strictly = attend_strictly,
                                 .rotate = rotate,
                                 .update_state = update_state};

}  // namespace ulna::kernels::ULNA_ISA
