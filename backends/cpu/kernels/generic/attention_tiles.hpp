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
  void start(const AttentionHead& head, AttentionRow* rows, int count, QueryLine* lines) {
    rows_ = rows;
    count_ = count;
    vectors_ = (count + lanes - 1) / lanes;
    queries_ = lines;
    sums_ = lines + head.depth;
    reach_ = common_ = reach_of(rows, count);
    for (int r = 0; r < count; ++r) {
      common_ = common_ & KeyRange{rows[r].first, rows[r].end};
      if (rows[r].mask != rows[0].mask) mask_rows_ = count;
    }
    into_lanes(&AttentionRow::query, 0, head.depth, head.scale, queries_);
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

  /// Transposes `length` elements of every row's `member`, from `offset` on.
  [[gnu::noinline, gnu::flatten]] void into_lanes(const float* AttentionRow::* member,
                                                  int64_t offset, int64_t length, float factor,
                                                  QueryLine* lines) const {
    for (int v = 0; v < vectors_; ++v) {
      for_each_vector(length, [&](int64_t first, auto extent) {
        Floats square[lanes];
        ULNA_UNROLL
        for (int r = 0; r < lanes; ++r)
          square[r] = load(row_at(v, r).*member + offset + first, extent);
        transpose_square(square);
        ULNA_UNROLL
        for (int i = 0; i < lanes; ++i) {
          if (i < extent.count) lines[first + i][v] = square[i] * factor;
        }
      });
    }
  }

  template <int Vectors>
  [[gnu::noinline]] void add_as(const AttentionHead& head, const KeyBlock& block, bool has_mask) {
    QueryLine scores[attention_block];
    score<Vectors>(block, head.depth, scores);
    if (head.cap != 0) apply_cap(head.cap, block.range.count(), scores);
    if (has_mask) apply_masks(head.masked_below, block.range, scores);
    if (!common_.covers(block.range)) apply_ranges(block.range, scores);
    Floats factors[Vectors];
    weigh(block.range.count(), scores, factors);
    sum_values(block, head.value_depth, scores, factors);
  }

  template <int Vectors>
  [[gnu::noinline, gnu::flatten]] void score(const KeyBlock& block, int64_t depth,
                                             QueryLine* scores) const {
    const int64_t count = block.range.count();
    for (int64_t key = 0; key < count; key += LineSums<Vectors>::count) {
      LineSums<Vectors> tile;
      tile.each([&](int r, int v) { tile.sums[r][v] = Floats{}; });
      tile.add(block.keys[key], block.keys.stride, count - key, 1, queries_, depth);
      tile.each([&](int r, int v) { scores[key + r][v] = tile.sums[r][v]; });
    }
  }

  [[gnu::noinline]] void apply_cap(float cap, int64_t count, QueryLine* scores) const {
    for (int v = 0; v < vectors_; ++v) {
      for (int64_t i = 0; i < count; ++i) scores[i][v] = capped(scores[i][v], cap);
    }
  }

  [[gnu::noinline]] void apply_masks(float masked_below, KeyRange keys, QueryLine* scores) const {
    QueryLine masks[attention_block];
    const bool is_shared = mask_rows_ == 1;
    if (!is_shared) into_lanes(&AttentionRow::mask, keys.first, keys.count(), 1, masks);
    const float* shared = rows_[0].mask + keys.first;
    for (int v = 0; v < vectors_; ++v) {
      for (int64_t i = 0; i < keys.count(); ++i) {
        const Floats mask = is_shared ? floats(shared[i]) : masks[i][v];
        scores[i][v] = masked(scores[i][v], mask, masked_below, floats(-infinity));
      }
    }
  }

  [[gnu::noinline]] void apply_ranges(KeyRange keys, QueryLine* scores) const {
    const auto place_of = [&](int64_t key) {
      return static_cast<int32_t>(least(greatest(key, keys.first), keys.end) - keys.first);
    };
    for (int v = 0; v < vectors_; ++v) {
      Ints first{};
      Ints end{};
      for (int r = 0; r < lanes; ++r) {
        first[r] = place_of(row_at(v, r).first);
        end[r] = place_of(row_at(v, r).end);
      }
      for (int32_t i = 0; i < keys.count(); ++i)
        scores[i][v] = ((first <= i) & (end > i)) != 0 ? scores[i][v] : floats(-infinity);
    }
  }

  /// Turns scores into weights, and gives the `factors` by which the sums so far shrink.
  template <int Vectors>
  [[gnu::noinline, gnu::flatten]] void weigh(int64_t count, QueryLine* scores,
                                             Floats (&factors)[Vectors]) {
    Floats bounds[Vectors];
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) bounds[v] = scores[0][v];
    for (int64_t i = 1; i < count; ++i) {
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) bounds[v] = maximum(bounds[v], scores[i][v]);
    }
    for (int v = 0; v < Vectors; ++v) {
      RunningSoftmax softmax = softmax_[v];
      factors[v] = softmax.raise(bounds[v]);
      Floats total{};
      for (int64_t i = 0; i < count; ++i) total += scores[i][v] = softmax.weight_of(scores[i][v]);
      softmax.total += total;
      softmax_[v] = softmax;
    }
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
  /// 1 if all the rows have the same mask, or none.
  int mask_rows_ = 1;
  /// The keys that some row may see, and those that all may.
  KeyRange reach_{};
  KeyRange common_{};
  QueryLine* queries_ = nullptr;
  QueryLine* sums_ = nullptr;
};

inline void attend_by_tiles(const AttentionHead& head, AttentionRow* rows, int count,
                            float* scratch) {
  const int64_t width = head.depth + head.value_depth + attention_padding;
  auto* lines = reinterpret_cast<QueryLine*>(scratch + attention_block * width);
  QueryTile tiles[most_attention_tiles];
  const int tile_count = (count + tile_queries - 1) / tile_queries;
  for (int t = 0; t < tile_count; ++t) {
    tiles[t].start(head, rows + t * tile_queries, least(tile_queries, count - t * tile_queries),
                   lines + t * width);
  }
  for_each_block(reach_of(rows, count), [&](KeyRange keys) {
    const KeyBlock block(head, keys, scratch);
    for (int t = 0; t < tile_count; ++t) {
      const MaskSurvey survey = tiles[t].survey(head, keys);
      if (!survey.shown.empty()) tiles[t].add(head, block.part(survey.shown), survey.matters);
    }
  });
  for (int t = 0; t < tile_count; ++t) tiles[t].finish(head.value_depth);
}

}  // namespace ulna::kernels::ULNA_ISA
