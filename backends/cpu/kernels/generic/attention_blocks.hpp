#pragma once

#include "backends/cpu/kernels/generic/math.hpp"

// What the attention kernels share: blocks of keys, masks, and the running softmax.

namespace ulna::kernels::ULNA_ISA {

/// Some consecutive keys.
struct KeyRange {
  int64_t first;
  int64_t end;

  ULNA_INLINE int64_t count() const { return end - first; }
  ULNA_INLINE bool empty() const { return end <= first; }
  ULNA_INLINE bool covers(KeyRange other) const { return first <= other.first && other.end <= end; }
  /// How many of its keys come before `key`, for a range that is no longer than a block.
  ULNA_INLINE int32_t place_of(int64_t key) const {
    return static_cast<int32_t>(least(greatest(key, first), end) - first);
  }
  /// The keys that both have.
  ULNA_INLINE KeyRange operator&(KeyRange other) const {
    return {greatest(first, other.first), least(end, other.end)};
  }
  /// The shortest range that covers both.
  ULNA_INLINE KeyRange operator|(KeyRange other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {least(first, other.first), greatest(end, other.end)};
  }
};

/// The keys that any of the rows may see.
inline KeyRange reach_of(const AttentionRow* rows, int count) {
  KeyRange reach{0, 0};
  for (int r = 0; r < count; ++r) reach = reach | KeyRange{rows[r].first, rows[r].end};
  return reach;
}

/// Keys or values as floats. The stride is in elements.
struct KeyRows {
  const float* data;
  int64_t stride;

  ULNA_INLINE const float* operator[](int64_t row) const { return data + row * stride; }
};

[[gnu::noinline]] inline void widen_halves(const std::byte* from, int64_t stride, int64_t rows,
                                           int64_t depth, float* to) {
  byte_maps.float16_to_float(
      {rows, depth, {{from, stride}}, reinterpret_cast<std::byte*>(to), 4 * depth}, {});
}

/// The keys and values of a range that is no longer than a block.
struct KeyBlock {
  KeyRange range;
  KeyRows keys;
  KeyRows values;

  /// Halves are widened into `scratch`.
  ULNA_INLINE static KeyBlock of(const AttentionHead& head, KeyRange range, float* scratch) {
    const auto rows = [&](const std::byte* data, int64_t stride, int64_t depth, float* room) {
      const std::byte* first = data + range.first * stride;
      if (!head.halves) return KeyRows{reinterpret_cast<const float*>(first), stride / 4};
      widen_halves(first, stride, range.count(), depth, room);
      return KeyRows{room, depth};
    };
    return {range, rows(head.keys, head.key_stride, head.depth, scratch),
            rows(head.values, head.value_stride, head.value_depth,
                 scratch + range.count() * head.depth)};
  }

  ULNA_INLINE KeyBlock part(KeyRange wanted) const {
    KeyBlock block = *this;
    block.range = wanted;
    block.keys.data = keys[wanted.first - range.first];
    block.values.data = values[wanted.first - range.first];
    return block;
  }
};

ULNA_INLINE bool any_lane(Ints condition) {
  return any_greater(condition != 0 ? floats(1) : Floats{}, Floats{});
}

/// What the masks of some rows do to some keys.
struct MaskSurvey {
  /// Every row hides all the keys outside this.
  KeyRange shown;
  /// Whether any entry isn't 0.
  bool matters = false;

  [[gnu::noinline, gnu::flatten]] MaskSurvey(const AttentionRow* rows, int count, KeyRange keys,
                                             float masked_below)
      : shown(keys) {
    if (rows[0].mask == nullptr || keys.empty()) return;
    for (int r = 0; r < count && !matters; ++r) {
      Ints bits{};
      for_each_vector(keys.count(), [&](int64_t i, auto extent) {
        bits |= as<Ints>(load(rows[r].mask + keys.first + i, extent));
      });
      matters = any_lane(bits & INT32_MAX);
    }
    const auto hides = [&](int64_t first, Part extent) {
      Ints hidden = ~Ints{};
      for (int r = 0; r < count; ++r)
        hidden &= within(extent, load(rows[r].mask + first, extent), -infinity) < masked_below;
      return !any_lane(~hidden);
    };
    const auto step = [&] { return least<int64_t>(lanes, shown.count()); };
    while (matters && !shown.empty() && hides(shown.first, {step()})) shown.first += step();
    while (matters && !shown.empty() && hides(shown.end - step(), {step()})) shown.end -= step();
  }
};

ULNA_INLINE Floats capped(Floats scores, float cap) {
  return tanh(scores * (1 / cap)) * cap;
}

/// A hidden key gets the score `fill`.
ULNA_INLINE Floats masked(Floats scores, Floats mask, float masked_below, Floats fill) {
  return mask < masked_below ? fill : scores + mask;
}

/// `exp_of_negative` of several vectors, in fewer steps and a little less exactly. They take each
/// step together, because one long chain after another fills the processor's queues.
template <int Count>
ULNA_INLINE void exponentiate(Floats (&x)[Count]) {
  constexpr float log2_e = 1.44269504F;
  constexpr float coefficients[] = {0.00132647272F, 0.00967151281F, 0.0555073374F,
                                    0.240222421F,   0.693146978F,   1};
  // Adding this rounds to an integer, and leaves a float's biased exponent in the low bits.
  constexpr float rounder = 0x1.8p23F + 127;
  const auto each = [](auto step) {
    ULNA_UNROLL
    for (int i = 0; i < Count; ++i) step(i);
  };
  Floats rounded[Count];
  Floats sums[Count];
  each([&](int i) { x[i] = maximum(floats(-88), x[i]); });
  each([&](int i) { rounded[i] = multiply_add(x[i], floats(log2_e), floats(rounder)); });
  each([&](int i) { x[i] = multiply_add(x[i], floats(log2_e), rounder - rounded[i]); });
  each([&](int i) { sums[i] = floats(coefficients[0]); });
  ULNA_UNROLL
  for (int k = 1; k < 6; ++k) {
    each([&](int i) {
      sums[i] = multiply_add(sums[i], x[i], floats(coefficients[k]));
      keep_in_register(sums[i]);
    });
  }
  each([&](int i) { x[i] = sums[i] * as<Floats>(as<Words>(rounded[i]) << 23); });
}

/// The state of a softmax that takes its scores a block at a time, for each lane.
struct RunningSoftmax {
  /// It starts finite, so that scores of minus infinity have weights of 0 and not NaN.
  Floats largest = floats(-__FLT_MAX__);
  Floats total{};

  /// Admits scores up to `bound`, and gives the factor by which earlier weights shrink.
  ULNA_INLINE Floats raise(Floats bound) {
    const Floats before = largest;
    largest = maximum(bound, before);
    const Floats factor = exp_of_negative(before - largest);
    total *= factor;
    return factor;
  }

  /// Turns `Count` vectors of scores, `stride` apart, into weights, and gives their sum.
  template <int Count>
  ULNA_INLINE Floats weigh(Floats* scores, int stride) const {
    Floats x[Count];
    ULNA_UNROLL
    for (int i = 0; i < Count; ++i) x[i] = scores[i * stride] - largest;
    exponentiate(x);
    ULNA_UNROLL
    for (int i = 0; i < Count; ++i) {
      scores[i * stride] = x[i];
      if (i > 0) x[0] += x[i];
    }
    return x[0];
  }

  ULNA_INLINE Floats normalizer() const { return total == 0 ? Floats{} : 1 / total; }
};

}  // namespace ulna::kernels::ULNA_ISA
