#pragma once

#include "backends/cpu/kernels/generic/attention_blocks.hpp"

// Attention for a few queries, as when decoding. Vectors lie along each key and value, which are
// loaded once for all the queries, and the time is that of reading them from memory.
//
// A processor fetches ahead best when it sees several long streams, each read strictly in order. So
// the keys are cut into strands, which advance side by side. On Zen 3 that is much faster than
// a single stream, with or without prefetch instructions.

namespace ulna::kernels::ULNA_ISA {

inline constexpr int strand_count = 4;
/// The keys of each strand in one block.
inline constexpr int strand_keys = attention_block / strand_count;

/// The next few keys of each strand. All have the same number, so the last ones may overlap.
struct Strands {
  KeyBlock blocks[strand_count];
  /// The keys of each that no other has.
  KeyRange own[strand_count];

  ULNA_INLINE int length() const { return static_cast<int>(blocks[0].range.count()); }
};

/// Calls `visit(strands)` until it has had all of `reach`.
template <class Visit>
ULNA_INLINE void for_each_strand_block(const AttentionHead& head, KeyRange reach, float* scratch,
                                       Visit visit) {
  const int64_t length = (reach.count() + strand_count - 1) / strand_count;
  for (int64_t done = 0; done < length; done += strand_keys) {
    Strands strands;
    for (int s = 0; s < strand_count; ++s) {
      const int64_t start = reach.first + s * length;
      const int64_t first = least(start, reach.end - length) + done;
      const KeyRange keys{first, first + least<int64_t>(strand_keys, length - done)};
      strands.blocks[s] =
          KeyBlock::of(head, keys, scratch + s * strand_keys * (head.depth + head.value_depth));
      strands.own[s] = keys & KeyRange{start, reach.end};
    }
    visit(strands);
  }
}

/// A row's score for each key of each strand.
using StrandScores = Floats[strand_count][strand_keys / lanes];

ULNA_INLINE float score_at(const StrandScores& scores, int strand, int key) {
  return reinterpret_cast<const float*>(scores[strand])[key];
}

ULNA_INLINE Floats sum_of_lanes(Floats x) {
  return fold_lanes(x, [](Floats a, Floats b) { return a + b; });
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

/// Some strands at a time, as many as leave registers for the sums of `Rows` rows.
template <int Rows>
struct StrandDots {
  static constexpr int width = 5 * Rows < vector_registers ? strand_count : strand_count / 2;

  /// Calls `visit(row, strand)` for each pair.
  ULNA_INLINE static void each(auto visit) {
    ULNA_UNROLL
    for (int s = 0; s < width; ++s) {
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) visit(r, s);
    }
  }

  /// With several rows there is so much arithmetic between loads that it pays to ask ahead.
  ULNA_INLINE static Floats read(const float* from, auto extent) {
    constexpr int64_t ahead = 256;
    if constexpr (Rows > 1) __builtin_prefetch(from + ahead);
    return load(from, extent);
  }

  [[gnu::flatten]] static void score(const AttentionRow* rows, const Strands& strands,
                                     int64_t depth, StrandScores* scores) {
    const int length = strands.length();
    for (int first = 0; first < strand_count; first += width) {
      Floats products[Rows][width][strand_keys];
      for (int key = 0; key < length; ++key) {
        Floats sums[Rows][width];
        each([&](int r, int s) { sums[r][s] = Floats{}; });
        for_each_vector(depth, [&](int64_t i, auto extent) {
          Floats keys{};
          each([&](int r, int s) {
            if (r == 0) keys = read(strands.blocks[first + s].keys[key] + i, extent);
            sums[r][s] = multiply_add(load(rows[r].query + i, extent), keys, sums[r][s]);
          });
        });
        each([&](int r, int s) { products[r][s][key] = sums[r][s]; });
      }
      for (int key = length; key % lanes != 0; ++key)
        each([&](int r, int s) { products[r][s][key] = Floats{}; });
      for (int i = 0; i < Rows * width; ++i) {
        for (int key = 0; key < length; key += lanes) {
          scores[i / width][first + i % width][key / lanes] =
              sum_each(products[i / width][i % width] + key);
        }
      }
    }
  }

  /// The sums stay in memory, so that each value is read from start to end.
  [[gnu::flatten]] static void add_values(const AttentionRow* rows, const Strands& strands,
                                          int64_t depth, const StrandScores* weights) {
    float* results[Rows];
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) results[r] = rows[r].result;
    const int length = strands.length();
    for (int first = 0; first < strand_count; first += width) {
      for (int key = 0; key < length; ++key) {
        Floats factors[Rows][width];
        const float* values[width];
        each([&](int r, int s) {
          factors[r][s] = floats(score_at(weights[r], first + s, key));
          values[s] = strands.blocks[first + s].values[key];
        });
        for_each_vector(depth, [&](int64_t i, auto extent) {
          Floats sums[Rows];
          Floats value{};
          each([&](int r, int s) {
            if (r == 0) value = read(values[s] + i, extent);
            sums[r] =
                multiply_add(factors[r][s], value, s == 0 ? load(results[r] + i, extent) : sums[r]);
            if (s == width - 1) store(results[r] + i, sums[r], extent);
          });
        });
      }
    }
  }
};

/// Makes a row's scores of its products, and gives the largest of each lane. A hidden key has minus
/// infinity, or its mask's entry if `fills`.
[[gnu::noinline]] inline Floats adjust_scores(const AttentionHead& head, const AttentionRow& row,
                                              const Strands& strands, bool fills,
                                              StrandScores& scores) {
  const Floats nothing = floats(-infinity);
  const int length = strands.length();
  Floats bound = nothing;
  for (int s = 0; s < strand_count; ++s) {
    const KeyRange keys = strands.blocks[s].range;
    const KeyRange own = strands.own[s] & KeyRange{row.first, row.end};
    for (int i = 0; i < length; i += lanes) {
      Floats x = scores[s][i / lanes] * head.scale;
      if (head.cap != 0) x = capped(x, head.cap);
      if (row.mask != nullptr) {
        const Floats mask = load_lanes(row.mask + keys.first + i, least(lanes, length - i));
        x = masked(x, mask, head.masked_below, fills ? mask : nothing);
      }
      if (own.count() != strand_keys) {
        const Ints places = lane_numbers + i;
        x = ((places >= keys.place_of(own.first)) & (places < keys.place_of(own.end))) != 0
                ? x
                : nothing;
      }
      scores[s][i / lanes] = x;
      bound = maximum(bound, x);
    }
  }
  return bound;
}

ULNA_INLINE Floats weigh_strands(const RunningSoftmax& softmax, int length, StrandScores& scores) {
  Floats total{};
  for (int i = 0; i * lanes < length; ++i)
    total += softmax.weigh<strand_count>(&scores[0][0] + i, strand_keys / lanes);
  return total;
}

/// Turns scores into weights, and gives the factor by which earlier ones shrink. Each lane of the
/// softmax has a part of the total.
[[gnu::noinline, gnu::flatten]] inline float weigh_scores(RunningSoftmax& shared, Floats bound,
                                                          int length, StrandScores& scores) {
  RunningSoftmax softmax = shared;
  const float factor =
      any_greater(bound, softmax.largest) ? softmax.raise(fold_lanes(bound, maximum))[0] : 1;
  softmax.total += weigh_strands(softmax, length, scores);
  shared = softmax;
  return factor;
}

/// Gives 0 in every lane, or NaN in some if a result isn't finite.
[[gnu::flatten]] inline Floats scale_result(float* result, int64_t depth, float factor) {
  Floats faults{};
  for_each_vector(depth, [&](int64_t i, auto extent) {
    const Floats scaled = load(result + i, extent) * factor;
    store(result + i, scaled, extent);
    faults += scaled * 0;
  });
  return faults;
}

inline void attend_by_dots(const AttentionHead& head, AttentionRow* rows, int count,
                           float* scratch) {
  constexpr decltype(&StrandDots<1>::score) scorers[most_dot_rows] = {
      StrandDots<1>::score, StrandDots<2>::score, StrandDots<3>::score, StrandDots<4>::score};
  constexpr decltype(&StrandDots<1>::add_values) adders[most_dot_rows] = {
      StrandDots<1>::add_values, StrandDots<2>::add_values, StrandDots<3>::add_values,
      StrandDots<4>::add_values};
  RunningSoftmax softmax[most_dot_rows];
  for (int r = 0; r < count; ++r) __builtin_memset(rows[r].result, 0, 4 * head.value_depth);
  const KeyRange reach = MaskSurvey(rows, count, reach_of(rows, count), head.masked_below).shown;
  for_each_strand_block(head, reach, scratch, [&](const Strands& strands) {
    StrandScores scores[most_dot_rows];
    scorers[count - 1](rows, strands, head.depth, scores);
    for (int r = 0; r < count; ++r) {
      const Floats bound = adjust_scores(head, rows[r], strands, false, scores[r]);
      const float factor = weigh_scores(softmax[r], bound, strands.length(), scores[r]);
      if (factor != 1) scale_result(rows[r].result, head.value_depth, factor);
    }
    adders[count - 1](rows, strands, head.value_depth, scores);
  });
  for (int r = 0; r < count; ++r) {
    softmax[r].total = sum_of_lanes(softmax[r].total);
    const Floats faults =
        scale_result(rows[r].result, head.value_depth, softmax[r].normalizer()[0]);
    rows[r].largest = softmax[r].largest[0];
    rows[r].total = softmax[r].total[0] + sum_of_lanes(faults)[0];
  }
}

/// Adds the values of one strand, but for those that are hidden and have no weight.
inline void add_strictly(const AttentionHead& head, const AttentionRow& row, const Strands& strands,
                         int strand, const StrandScores& weights) {
  const KeyBlock& block = strands.blocks[strand];
  for (int64_t key = strands.own[strand].first; key < strands.own[strand].end; ++key) {
    const int place = block.range.place_of(key);
    const float weight = score_at(weights, strand, place);
    if (weight == 0 && row.mask != nullptr && row.mask[key] < head.masked_below) continue;
    for_each_vector(head.value_depth, [&](int64_t i, auto extent) {
      const Floats value = load(block.values[place] + i, extent);
      store(row.result + i, multiply_add(floats(weight), value, load(row.result + i, extent)),
            extent);
    });
  }
}

/// Goes through the keys twice, because whether a value counts depends on its final weight.
inline void attend_strictly(const AttentionHead& head, const AttentionRow& row, bool zero_undefined,
                            float* scratch) {
  const KeyRange reach{row.first, row.end};
  const bool hides_all = MaskSurvey(&row, 1, reach, head.masked_below).shown.empty();
  StrandScores scores{};
  const auto score = [&](const Strands& strands) {
    if (!hides_all) StrandDots<1>::score(&row, strands, head.depth, &scores);
    return adjust_scores(head, row, strands, true, scores);
  };
  RunningSoftmax softmax;
  for_each_strand_block(head, reach, scratch, [&](const Strands& strands) {
    weigh_scores(softmax, score(strands), strands.length(), scores);
  });
  const Floats total = sum_of_lanes(softmax.total);
  const bool is_weightless = zero_undefined && !(total[0] > 0);

  __builtin_memset(row.result, 0, 4 * head.value_depth);
  if (is_weightless && hides_all) return;
  for_each_strand_block(head, reach, scratch, [&](const Strands& strands) {
    score(strands);
    weigh_strands(softmax, strands.length(), scores);
    for (int s = 0; s < strand_count; ++s) {
      for (Floats& x : scores[s]) x = is_weightless ? Floats{} : x / total;
      add_strictly(head, row, strands, s, scores);
    }
  });
}

}  // namespace ulna::kernels::ULNA_ISA
