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

/// Calls `visit(keys)` for the part of each block that is within `reach`.
template <class Visit>
ULNA_INLINE void for_each_block(KeyRange reach, Visit visit) {
  for (int64_t first = reach.first; first < reach.end;) {
    const int64_t end = least(reach.end, (first / attention_block + 1) * attention_block);
    visit(KeyRange{first, end});
    first = end;
  }
}

/// Keys or values as floats. The stride is in elements.
struct KeyRows {
  const float* data;
  int64_t stride;

  ULNA_INLINE const float* operator[](int64_t row) const { return data + row * stride; }
};

/// The keys and values of a range within one block.
struct KeyBlock {
  KeyRange range;
  KeyRows keys;
  KeyRows values;

  /// Halves are widened into `scratch`.
  KeyBlock(const AttentionHead& head, KeyRange wanted, float* scratch)
      : range(wanted),
        keys(as_floats(head, head.keys, head.key_stride, head.depth, scratch)),
        values(as_floats(head, head.values, head.value_stride, head.value_depth,
                         scratch + attention_block * head.depth)) {}

  ULNA_INLINE KeyBlock part(KeyRange wanted) const {
    KeyBlock block = *this;
    block.range = wanted;
    block.keys.data = keys[wanted.first - range.first];
    block.values.data = values[wanted.first - range.first];
    return block;
  }

 private:
  KeyRows as_floats(const AttentionHead& head, const std::byte* data, int64_t stride, int64_t depth,
                    float* room) const {
    const std::byte* first = data + range.first * stride;
    if (!head.halves) return {reinterpret_cast<const float*>(first), stride / 4};
    byte_maps.float16_to_float({.rows = range.count(),
                                .columns = depth,
                                .inputs = {{first, stride}},
                                .output = reinterpret_cast<std::byte*>(room),
                                .output_stride = 4 * depth},
                               {});
    return {room, depth};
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

  MaskSurvey(const AttentionRow* rows, int count, KeyRange keys, float masked_below) : shown(keys) {
    if (rows[0].mask == nullptr || keys.empty()) return;
    shown = {0, 0};
    Ints nonzero{};
    for_each_vector(keys.count(), [&](int64_t i, auto extent) {
      const int64_t first = keys.first + i;
      Ints hidden = ~Ints{};
      for (int r = 0; r < count; ++r) {
        const Floats mask = load(rows[r].mask + first, extent);
        hidden &= within(extent, mask, -infinity) < masked_below;
        nonzero |= mask != 0;
      }
      if (any_lane(~hidden)) shown = shown | KeyRange{first, first + extent.count};
    });
    matters = any_lane(nonzero);
  }
};

ULNA_INLINE Floats capped(Floats scores, float cap) {
  return tanh(scores * (1 / cap)) * cap;
}

/// A hidden key gets the score `fill`.
ULNA_INLINE Floats masked(Floats scores, Floats mask, float masked_below, Floats fill) {
  return mask < masked_below ? fill : scores + mask;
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
  ULNA_INLINE Floats weight_of(Floats scores) const { return exp_of_negative(scores - largest); }
  ULNA_INLINE Floats normalizer() const { return total == 0 ? Floats{} : 1 / total; }
};

}  // namespace ulna::kernels::ULNA_ISA
