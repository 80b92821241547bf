#pragma once

#include "backends/cpu/kernels/generic/attention_blocks.hpp"
#include "backends/cpu/kernels/generic/transpose.hpp"

// Attention for many queries. Each query has a lane, so queries, scores and sums are all held
// transposed, and the elements of keys and values are broadcast from wherever they lie.

namespace ulna::kernels::ULNA_ISA {

inline constexpr int query_vectors = 3;
inline constexpr int tile_queries = query_vectors * lanes;

/// One number for each query of a tile.
using QueryLine = Floats[query_vectors];

/// The register tile of both products: `sums[r] = sum(rows[r][i * step] * lines[i])`.
template <int Vectors>
struct LineSums {
  static constexpr int count = Vectors == 1 || vector_registers == 32 ? 8 : 4;
  static_assert(attention_block % count == 0 && count <= attention_padding);

  Floats sums[count][Vectors];

  /// Calls `visit(r, v)` for each sum.
  ULNA_INLINE static void each(auto visit) {
    ULNA_UNROLL
    for (int r = 0; r < count; ++r) {
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) visit(r, v);
    }
  }

  /// The rows start `spacing` apart. Only `valid` of them exist, and the last stands for the rest.
  ULNA_INLINE void add(const float* first, int64_t spacing, int64_t valid, int64_t step,
                       const QueryLine* lines, int64_t length) {
    const float* rows[count];
    ULNA_UNROLL
    for (int r = 0; r < count; ++r) rows[r] = first + least<int64_t>(r, valid - 1) * spacing;
    const QueryLine* const end = lines + length;
    int64_t offset = 0;
    do {
      Floats line[Vectors];
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) line[v] = (*lines)[v];
      ULNA_UNROLL
      for (int r = 0; r < count; ++r) {
        const Floats factor = floats(rows[r][offset]);
        ULNA_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[r][v] = multiply_add(factor, line[v], sums[r][v]);
      }
      offset += step;
    } while (++lines != end);
  }
};

/// Up to `tile_queries` rows, on their way through the keys. Spare lanes repeat the last row.
class QueryTile {
 public:
  /// `lines` has room for the queries and the sums.
  void start(const AttentionHead& head, AttentionRow* rows, int count, int turn, QueryLine* lines) {
    rows_ = rows;
    turn_ = turn;
    count_ = count;
    vectors_ = (count + lanes - 1) / lanes;
    queries_ = lines;
    sums_ = lines + head.depth;
    reach_ = common_ = reach_of(rows, count);
    for (int r = 0; r < count; ++r) {
      common_ = common_ & KeyRange{rows[r].first, rows[r].end};
      if (rows[r].mask != rows[0].mask) mask_rows_ = count;
    }
    take_queries(head.depth, head.scale);
    __builtin_memset(sums_, 0, (head.value_depth + attention_padding) * sizeof(QueryLine));
  }

  /// The keys of `block` that matter to this tile.
  MaskSurvey survey(const AttentionHead& head, KeyRange block) const {
    return {rows_, mask_rows_, block & reach_, head.masked_below};
  }

  void add(const AttentionHead& head, const KeyBlock& block, bool has_mask) {
    if (vectors_ == 3) return add_as<3>(head, block, has_mask);
    if (vectors_ == 2) return add_as<2>(head, block, has_mask);
    add_as<1>(head, block, has_mask);
  }

  [[gnu::flatten]] void finish(int64_t depth) const {
    for (int v = 0; v < vectors_; ++v) {
      AttentionRow* rows = rows_ + v * lanes;
      const int count = least(lanes, count_ - v * lanes);
      const Floats normalizer = softmax_[v].normalizer();
      Floats faults{};
      for_each_vector(depth, [&](int64_t first, auto extent) {
        Floats square[lanes];
        ULNA_UNROLL
        for (int i = 0; i < lanes; ++i) {
          square[i] = i < extent.count ? sums_[first + i][v] * normalizer : Floats{};
          faults += square[i] * 0;
        }
        transpose_square(square);
        ULNA_UNROLL
        for (int r = 0; r < lanes; ++r) {
          if (r < count) store(rows[r].result + first, square[r], extent);
        }
      });
      for (int r = 0; r < count; ++r) {
        rows[r].largest = softmax_[v].largest[r];
        rows[r].total = softmax_[v].total[r] + faults[r];
      }
    }
  }

 private:
  const AttentionRow& row_at(int v, int lane) const {
    return rows_[least(v * lanes + lane, count_ - 1)];
  }

  /// Calls `visit(i, v, vector)` with element `offset + i` of every row's `member`.
  ULNA_INLINE void across_rows(const float* AttentionRow::* member, int64_t offset, int64_t length,
                               auto visit) const {
    for (int v = 0; v < vectors_; ++v) {
      const float* rows[lanes];
      for (int r = 0; r < lanes; ++r) rows[r] = row_at(v, r).*member + offset;
      for_each_vector(length, [&](int64_t first, auto extent) {
        Floats square[lanes];
        ULNA_UNROLL
        for (int r = 0; r < lanes; ++r) square[r] = load(rows[r] + first, extent);
        transpose_square(square);
        ULNA_UNROLL
        for (int i = 0; i < lanes; ++i) {
          if (i < extent.count) visit(first + i, v, square[i]);
        }
      });
    }
  }

  [[gnu::noinline, gnu::flatten]] void take_queries(int64_t depth, float scale) const {
    across_rows(&AttentionRow::query, 0, depth,
                [lines = queries_, scale](int64_t i, int v, Floats x) { lines[i][v] = x * scale; });
  }

  template <int Vectors>
  [[gnu::noinline]] void add_as(const AttentionHead& head, const KeyBlock& block, bool has_mask) {
    QueryLine scores[attention_block];
    const int64_t count = block.range.count();
    Floats bounds[Vectors];
    score(head, block, scores, bounds);
    const bool has_edges = !common_.covers(block.range);
    if (head.cap != 0) apply_cap(head.cap, count, scores);
    if (has_mask) apply_masks(head.masked_below, block.range, scores);
    if (has_edges) apply_ranges(block.range, scores);
    if (head.cap != 0 || has_mask || has_edges) find_bounds(count, scores, bounds);
    Floats factors[Vectors];
    for (int v = 0; v < Vectors; ++v) factors[v] = weigh(v, bounds[v], count, scores);
    sum_values(block, head.value_depth, scores, factors);
  }

  /// Also finds the largest score of each query.
  template <int Vectors>
  [[gnu::noinline, gnu::flatten]] void score(const AttentionHead& head, const KeyBlock& block,
                                             QueryLine* scores, Floats (&bounds)[Vectors]) const {
    constexpr int step = LineSums<Vectors>::count;
    const int64_t count = block.range.count();
    for (Floats& bound : bounds) bound = floats(-infinity);
    for (int64_t key = 0; key < count; key += step) {
      // The tiles of a call take turns to fetch the next block.
      for (int64_t next = attention_block + key + turn_; next < attention_block + key + step;
           next += most_attention_tiles) {
        fetch(block.keys[next], head.depth);
        fetch(block.values[next], head.value_depth);
      }
      LineSums<Vectors> tile;
      tile.each([&](int r, int v) { tile.sums[r][v] = Floats{}; });
      tile.add(block.keys[key], block.keys.stride, count - key, 1, queries_, head.depth);
      tile.each([&](int r, int v) {
        scores[key + r][v] = tile.sums[r][v];
        if (r > 0) tile.sums[0][v] = maximum(tile.sums[0][v], tile.sums[r][v]);
        if (r == step - 1) bounds[v] = maximum(bounds[v], tile.sums[0][v]);
      });
    }
  }

  ULNA_INLINE static void fetch(const float* row, int64_t depth) {
    for (int64_t i = 0; i < depth; i += 16) __builtin_prefetch(row + i, 0, 2);
  }

  [[gnu::noinline]] void apply_cap(float cap, int64_t count, QueryLine* scores) const {
    for (int v = 0; v < vectors_; ++v) {
      for (int64_t i = 0; i < count; ++i) scores[i][v] = capped(scores[i][v], cap);
    }
  }

  [[gnu::noinline, gnu::flatten]] void apply_masks(float masked_below, KeyRange keys,
                                                   QueryLine* scores) const {
    const auto apply = [=](int64_t i, int v, Floats mask) {
      scores[i][v] = masked(scores[i][v], mask, masked_below, floats(-infinity));
    };
    if (mask_rows_ > 1) return across_rows(&AttentionRow::mask, keys.first, keys.count(), apply);
    const float* shared = rows_[0].mask + keys.first;
    for (int v = 0; v < vectors_; ++v) {
      for (int64_t i = 0; i < keys.count(); ++i) apply(i, v, floats(shared[i]));
    }
  }

  [[gnu::noinline]] void apply_ranges(KeyRange keys, QueryLine* scores) const {
    for (int v = 0; v < vectors_; ++v) {
      Ints first{};
      Ints end{};
      for (int r = 0; r < lanes; ++r) {
        first[r] = keys.place_of(row_at(v, r).first);
        end[r] = keys.place_of(row_at(v, r).end);
      }
      for (int32_t i = 0; i < keys.count(); ++i)
        scores[i][v] = ((first <= i) & (end > i)) != 0 ? scores[i][v] : floats(-infinity);
    }
  }

  template <int Vectors>
  ULNA_INLINE static void find_bounds(int64_t count, const QueryLine* scores,
                                      Floats (&bounds)[Vectors]) {
    Floats largest[Vectors];
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) largest[v] = scores[0][v];
    for (int64_t i = 1; i < count; ++i) {
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) largest[v] = maximum(largest[v], scores[i][v]);
    }
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) bounds[v] = largest[v];
  }

  /// Turns vector `v` of the scores into weights, and gives the factor by which its sums shrink.
  [[gnu::noinline, gnu::flatten]] Floats weigh(int v, Floats bound, int64_t count,
                                               QueryLine* scores) {
    RunningSoftmax softmax = softmax_[v];
    const Floats factor = softmax.raise(bound);
    Floats total{};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) total += softmax.weigh<4>(&scores[i][v], query_vectors);
    for (; i < count; ++i) total += softmax.weigh<1>(&scores[i][v], query_vectors);
    softmax.total += total;
    softmax_[v] = softmax;
    return factor;
  }

  template <int Vectors>
  [[gnu::noinline, gnu::flatten]] void sum_values(const KeyBlock& block, int64_t depth,
                                                  const QueryLine* weights,
                                                  const Floats (&factors)[Vectors]) const {
    for (int64_t first = 0; first < depth; first += LineSums<Vectors>::count) {
      QueryLine* sums = sums_ + first;
      LineSums<Vectors> tile;
      tile.each([&](int r, int v) { tile.sums[r][v] = sums[r][v] * factors[v]; });
      tile.add(block.values.data + first, 1, depth - first, block.values.stride, weights,
               block.range.count());
      tile.each([&](int r, int v) { sums[r][v] = tile.sums[r][v]; });
    }
  }

  RunningSoftmax softmax_[query_vectors];
  AttentionRow* rows_ = nullptr;
  int count_ = 0;
  int vectors_ = 0;
  /// Its place among the tiles of the call.
  int turn_ = 0;
  /// 1 if all the rows have the same mask, or none.
  int mask_rows_ = 1;
  /// The keys that some row may see, and those that all may.
  KeyRange reach_{};
  KeyRange common_{};
  QueryLine* queries_ = nullptr;
  QueryLine* sums_ = nullptr;
};

/// Calls `visit(keys)` for the part of each block that is within `reach`.
template <class Visit>
ULNA_INLINE void for_each_block(KeyRange reach, Visit visit) {
  for (int64_t first = reach.first; first < reach.end;) {
    const int64_t end = least(reach.end, (first / attention_block + 1) * attention_block);
    visit(KeyRange{first, end});
    first = end;
  }
}

inline void attend_by_tiles(const AttentionHead& head, AttentionRow* rows, int count,
                            float* scratch) {
  const int64_t width = head.depth + head.value_depth + attention_padding;
  auto* lines = reinterpret_cast<QueryLine*>(scratch + attention_block * width);
  QueryTile tiles[most_attention_tiles];
  const int tile_count = (count + tile_queries - 1) / tile_queries;
  for (int t = 0; t < tile_count; ++t) {
    tiles[t].start(head, rows + t * tile_queries, least(tile_queries, count - t * tile_queries), t,
                   lines + t * width);
  }
  for_each_block(reach_of(rows, count), [&](KeyRange keys) {
    const KeyBlock block = KeyBlock::of(head, keys, scratch);
    for (int t = 0; t < tile_count; ++t) {
      const MaskSurvey survey = tiles[t].survey(head, keys);
      if (!survey.shown.empty()) tiles[t].add(head, block.part(survey.shown), survey.matters);
    }
  });
  for (int t = 0; t < tile_count; ++t) tiles[t].finish(head.value_depth);
}

}  // namespace ulna::kernels::ULNA_ISA
