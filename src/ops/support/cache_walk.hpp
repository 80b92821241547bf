#pragma once

#include <algorithm>
#include <cstdint>

#include <ulna/backend/ops/attention.hpp>

#include "base/function_ref.hpp"

// Where `CachedAttention` keeps each key, for its plain evaluation and for back ends alike.

namespace ulna::op {

/// The extents of one call.
struct CacheExtents {
  int64_t queries;
  int64_t past_capacity;
  int64_t capacity;
  /// How many keys the bias has entries for, and how many positions have angles.
  int64_t biased_keys = INT64_MAX;
  int64_t angles = INT64_MAX;
};

/// Consecutive tokens of one sequence, whose keys are all in the cache together.
struct CacheStretch {
  /// First, `kept` rows move from row `evicted` to the front.
  int64_t evicted;
  int64_t kept;
  /// The place in the sequence of the key that is then in row 0.
  int64_t origin;
  /// The first token, as an index of the call's queries, and the row that its key goes to.
  int64_t token;
  int64_t row;
  /// How many tokens are stored, and then how many attend. Padding may only attend.
  int64_t stored;
  int64_t queries;
  /// The rows that then hold keys of the sequence.
  int64_t rows;

  /// The rows that query `index` of the stretch sees are from `first_seen` up to `end_seen`.
  int64_t first_seen(int64_t index, int64_t window) const {
    return window < 0 ? 0 : std::max<int64_t>(row + index + 1 - window, 0);
  }
  int64_t end_seen(int64_t index) const { return std::min(row + index + 1, rows); }
};

/// Throws `invalid_argument` unless a sequence's last key can be at place `last`. `positions` are
/// those stated for its queries, or null.
void check_sequence(const CachedAttention& op, const CacheExtents& extents, int64_t last,
                    const int64_t* positions);

/// Goes through the tokens of a sequence that has passed that check. There is only one stretch,
/// unless a sliding cache fills up.
void for_each_stretch(const CachedAttention& op, const CacheExtents& extents, int64_t last,
                      FunctionRef<void(const CacheStretch&)> visit);

}  // namespace ulna::op
