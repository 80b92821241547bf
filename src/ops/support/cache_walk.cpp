#include "ops/support/cache_walk.hpp"

#include <ulna/backend/addressing.hpp>

#include "base/fail.hpp"

namespace ulna::op {
namespace {

/// The place of the first query. A sequence that is shorter than the queries is followed by
/// padding.
int64_t start_of(const CacheExtents& extents, int64_t last) {
  return std::max<int64_t>(last + 1 - extents.queries, 0);
}

bool stores_padding(const CachedAttention& op) {
  return op.source != CachedAttention::Source::none && !op.slides;
}

bool evicts(const CachedAttention& op, const CacheExtents& extents) {
  return op.slides && extents.capacity >= op.window;
}

void check_length(const CachedAttention& op, const CacheExtents& extents, int64_t last) {
  const int64_t length = last + 1;
  const auto require = [&](bool condition, std::string_view what, int64_t limit) {
    check_argument(condition, "a sequence length of {} is out of range: {} {}", length, what,
                   limit);
  };
  require(length >= 1, "the least is", 1);
  // Only a first prompt has padding, and no cache grows beyond that.
  require(length >= extents.queries ||
              extents.capacity <= std::max(extents.past_capacity, extents.queries),
          "the new tokens alone number", extents.queries);
  require(length <= extents.biased_keys, "the bias has entries for", extents.biased_keys);
  if (evicts(op, extents)) return;
  const int64_t rows = stores_padding(op) ? std::max(length, extents.queries) : length;
  require(rows <= extents.capacity, "the cache has room for", extents.capacity);
  require(start_of(extents, last) <= extents.past_capacity, "the past keys number at most",
          extents.past_capacity);
}

}  // namespace

void check_sequence(const CachedAttention& op, const CacheExtents& extents, int64_t last,
                    const int64_t* positions) {
  check_length(op, extents, last);
  for (int64_t i = 0; op.rotates && i < extents.queries; ++i) {
    const int64_t position = positions != nullptr ? positions[i] : start_of(extents, last) + i;
    check_argument(position >= 0 && position < extents.angles,
                   "position {} is out of range: the rotary tables have {} rows", position,
                   extents.angles);
  }
}

void for_each_stretch(const CachedAttention& op, const CacheExtents& extents, int64_t last,
                      FunctionRef<void(const CacheStretch&)> visit) {
  const int64_t length = last + 1;
  const int64_t start = start_of(extents, last);
  const int64_t capacity = extents.capacity;
  // A full cache keeps only the keys that the next token can see.
  const auto origin_at = [&](int64_t tokens) {
    return tokens <= capacity ? 0 : round_up(tokens - capacity, capacity - op.window + 1);
  };
  for (int64_t place = start; place < length;) {
    const int64_t origin = origin_at(place + 1);
    const int64_t evicted = origin - origin_at(place);
    const int64_t row = place - origin;
    const int64_t count = std::min(length - place, capacity - row);
    const int64_t token = place - start;
    place += count;
    const int64_t queries = place == length ? extents.queries - token : count;
    visit({.evicted = evicted,
           .kept = evicted > 0 ? row : 0,
           .origin = origin,
           .token = token,
           .row = row,
           .stored = stores_padding(op) ? queries
                     : op.slides        ? count
                                        : 0,
           .queries = queries,
           .rows = row + count});
  }
}

}  // namespace ulna::op
