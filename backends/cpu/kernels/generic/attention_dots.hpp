#pragma once

#include "backends/cpu/kernels/generic/attention_blocks.hpp"

// Attention for a few queries, as when decoding. Vectors lie along each key and value, which are
// loaded once for all the queries, and the time is that of reading them from memory.

namespace ulna::kernels::ULNA_ISA {

/// A score for each key of a block.
using BlockScores = Floats[attention_block / lanes];

/// How many keys or values ahead of its use each is fetched.
inline constexpr int64_t keys_ahead = 16;

ULNA_INLINE Floats plus(Floats a, Floats b) {
  return a + b;
}

/// Lane `i` of the result is the sum of the lanes of `vectors[i]`.
template <int Count = lanes>
ULNA_INLINE Floats sum_each(const Floats* vectors) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    constexpr int half = Count / 2;
    const Floats a = sum_each<half>(vectors);
    const Floats b = sum_each<half>(vectors + half);
    return shuffle<[](int lane) { return (lane & half) != 0 ? lanes + lane : lane; }>(a, b) +
           shuffle<[](int lane) { return (lane & half) != 0 ? lanes + lane - half : lane + half; }>(
               a, b);
  }
}

/// The dot products of each row's query with `Keys` keys, before their lanes are summed.
template <int Rows, int Keys>
ULNA_INLINE void multiply_keys(const AttentionRow* rows, KeyRows keys, int64_t valid, int64_t depth,
                               Floats (*products)[lanes], int place) {
  const float* starts[Keys];
  Floats sums[Rows][Keys];
  ULNA_UNROLL
  for (int k = 0; k < Keys; ++k) {
    starts[k] = keys[least<int64_t>(place + k, valid - 1)];
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r][k] = Floats{};
  }
  for_each_vector(depth, [&](int64_t i, auto extent) {
    Floats queries[Rows];
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) queries[r] = load(rows[r].query + i, extent);
    ULNA_UNROLL
    for (int k = 0; k < Keys; ++k) {
      const Floats key = load(starts[k] + i, extent);
      __builtin_prefetch(starts[k] + i + keys_ahead * keys.stride);
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) sums[r][k] = multiply_add(queries[r], key, sums[r][k]);
    }
  });
  ULNA_UNROLL
  for (int r = 0; r < Rows; ++r) {
    ULNA_UNROLL
    for (int k = 0; k < Keys; ++k) products[r][place + k] = sums[r][k];
  }
}

/// How many keys, or vectors of a value, leave registers for the sums of `Rows` rows.
template <int Rows>
inline constexpr int dot_width = 5 * Rows < vector_registers ? 4 : 2;

template <int Rows>
[[gnu::noinline, gnu::flatten]] void score_by_dots(const AttentionRow* rows, const KeyBlock& block,
                                                   int64_t depth, BlockScores* scores) {
  const int64_t count = block.range.count();
  for (int64_t first = 0; first < count; first += lanes) {
    Floats products[Rows][lanes];
    for (int place = 0; place < lanes; place += dot_width<Rows>) {
      multiply_keys<Rows, dot_width<Rows>>(rows, {block.keys[first], block.keys.stride},
                                           count - first, depth, products, place);
    }
    for (int r = 0; r < Rows; ++r) scores[r][first / lanes] = sum_each(products[r]);
  }
}

/// Makes a row's scores of its products, and gives the largest in every lane. A hidden key has
/// minus infinity, or its mask's entry if `fills`.
[[gnu::noinline]] inline Floats adjust_scores(const AttentionHead& head, const AttentionRow& row,
                                              KeyRange keys, bool fills, Floats* scores) {
  const KeyRange own = keys & KeyRange{row.first, row.end};
  const auto first = static_cast<int32_t>(least(own.first, keys.end) - keys.first);
  const auto end = static_cast<int32_t>(greatest(own.end, keys.first) - keys.first);
  const Floats nothing = floats(-infinity);
  Floats bound = nothing;
  for (int32_t i = 0; i < keys.count(); i += lanes) {
    Floats x = scores[i / lanes] * head.scale;
    if (head.cap != 0) x = capped(x, head.cap);
    if (row.mask != nullptr) {
      const Floats mask =
          load_lanes(row.mask + keys.first + i, least<int64_t>(lanes, keys.count() - i));
      x = masked(x, mask, head.masked_below, fills ? mask : nothing);
    }
    const Ints places = lane_numbers + i;
    scores[i / lanes] = x = ((places >= first) & (places < end)) != 0 ? x : nothing;
    bound = maximum(bound, x);
  }
  return fold_lanes(bound, maximum);
}

/// Turns scores into weights, and gives the factor by which earlier ones shrink. Each lane of the
/// softmax has a part of the total.
[[gnu::noinline]] inline Floats weigh_scores(RunningSoftmax& shared, Floats bound, int64_t count,
                                             Floats* scores) {
  RunningSoftmax softmax = shared;
  const Floats factor = softmax.raise(bound);
  for (int64_t i = 0; i * lanes < count; ++i)
    softmax.total += scores[i] = softmax.weight_of(scores[i]);
  shared = softmax;
  return factor;
}

/// Shrinks `Vectors` vectors of each result, from element `first` on, and adds the block's values.
template <int Rows, int Vectors>
ULNA_INLINE void add_values(const AttentionRow* rows, const KeyBlock& block,
                            const BlockScores* weights, const Floats* factors, int64_t first,
                            auto extent) {
  Floats sums[Rows][Vectors];
  const auto each = [&](auto visit) {
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) {
      ULNA_UNROLL
      for (int v = 0; v < Vectors; ++v) visit(r, sums[r][v], rows[r].result + first + v * lanes);
    }
  };
  each([&](int r, Floats& sum, const float* at) { sum = load(at, extent) * factors[r]; });
  const int64_t count = block.range.count();
  const KeyRows values{block.values.data + first, block.values.stride};
  for (int64_t key = 0; key < count; ++key) {
    Floats weight[Rows];
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r)
      weight[r] = floats(reinterpret_cast<const float*>(weights[r])[key]);
    ULNA_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Floats value = load(values[key] + v * lanes, extent);
      if (v * vector_bytes % 64 == 0) __builtin_prefetch(values[key + keys_ahead] + v * lanes);
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) sums[r][v] = multiply_add(weight[r], value, sums[r][v]);
    }
  }
  each([&](int /*r*/, Floats sum, float* at) { store(at, sum, extent); });
}

template <int Rows>
[[gnu::noinline, gnu::flatten]] void sum_by_dots(const AttentionRow* rows, const KeyBlock& block,
                                                 int64_t depth, const BlockScores* weights,
                                                 const Floats* factors) {
  constexpr int vectors = dot_width<Rows>;
  int64_t first = 0;
  for (; first + vectors * lanes <= depth; first += vectors * lanes)
    add_values<Rows, vectors>(rows, block, weights, factors, first, Whole{});
  for_each_vector(depth - first, [&](int64_t i, auto extent) {
    add_values<Rows, 1>(rows, block, weights, factors, first + i, extent);
  });
}

[[gnu::flatten]] inline void finish_row(AttentionRow& row, RunningSoftmax softmax, int64_t depth) {
  softmax.total = fold_lanes(softmax.total, plus);
  const Floats normalizer = softmax.normalizer();
  Floats faults{};
  for_each_vector(depth, [&](int64_t i, auto extent) {
    const Floats result = load(row.result + i, extent) * normalizer;
    store(row.result + i, result, extent);
    faults += result * 0;
  });
  row.largest = softmax.largest[0];
  row.total = softmax.total[0] + fold_lanes(faults, plus)[0];
}

inline void attend_by_dots(const AttentionHead& head, AttentionRow* rows, int count,
                           float* scratch) {
  constexpr decltype(&score_by_dots<1>) scorers[most_dot_rows] = {
      score_by_dots<1>, score_by_dots<2>, score_by_dots<3>, score_by_dots<4>};
  constexpr decltype(&sum_by_dots<1>) summers[most_dot_rows] = {sum_by_dots<1>, sum_by_dots<2>,
                                                                sum_by_dots<3>, sum_by_dots<4>};
  RunningSoftmax softmax[most_dot_rows];
  for (int r = 0; r < count; ++r) __builtin_memset(rows[r].result, 0, 4 * head.value_depth);
  for_each_block(reach_of(rows, count), [&](KeyRange all) {
    const KeyRange keys = MaskSurvey(rows, count, all, head.masked_below).shown;
    if (keys.empty()) return;
    const KeyBlock block(head, keys, scratch);
    BlockScores scores[most_dot_rows];
    Floats factors[most_dot_rows];
    scorers[count - 1](rows, block, head.depth, scores);
    for (int r = 0; r < count; ++r) {
      const Floats bound = adjust_scores(head, rows[r], keys, false, scores[r]);
      factors[r] = weigh_scores(softmax[r], bound, keys.count(), scores[r]);
    }
    summers[count - 1](rows, block, head.value_depth, scores, factors);
  });
  for (int r = 0; r < count; ++r) finish_row(rows[r], softmax[r], head.value_depth);
}

/// Goes through the keys twice, because whether a value counts depends on its final weight.
inline void attend_strictly(const AttentionHead& head, const AttentionRow& row, bool zero_undefined,
                            float* scratch) {
  BlockScores scores{};
  const auto score = [&](const KeyBlock& block) {
    if (!MaskSurvey(&row, 1, block.range, head.masked_below).shown.empty())
      score_by_dots<1>(&row, block, head.depth, &scores);
    return adjust_scores(head, row, block.range, true, scores);
  };
  RunningSoftmax softmax;
  for_each_block({row.first, row.end}, [&](KeyRange keys) {
    weigh_scores(softmax, score(KeyBlock(head, keys, scratch)), keys.count(), scores);
  });
  const Floats total = fold_lanes(softmax.total, plus);
  const bool is_weightless = zero_undefined && !(total[0] > 0);

  __builtin_memset(row.result, 0, 4 * head.value_depth);
  for_each_block({row.first, row.end}, [&](KeyRange keys) {
    const KeyBlock block(head, keys, scratch);
    score(block);
    for (int64_t i = 0; i * lanes < keys.count(); ++i)
      scores[i] = is_weightless ? Floats{} : softmax.weight_of(scores[i]) / total;
    for (int64_t i = 0; i < keys.count(); ++i) {
      const float weight = scores[i / lanes][i % lanes];
      if (weight == 0 && row.mask != nullptr && row.mask[keys.first + i] < head.masked_below)
        continue;
      for_each_vector(head.value_depth, [&](int64_t k, auto extent) {
        const Floats value = load(block.values[i] + k, extent);
        store(row.result + k, multiply_add(floats(weight), value, load(row.result + k, extent)),
              extent);
      });
    }
  });
}

}  // namespace ulna::kernels::ULNA_ISA
