#pragma once

#include "backends/cpu/kernels/generic/math.hpp"

// Ways to combine many vectors into one.
namespace ulna::kernels::ULNA_ISA {

struct Sum {
  static constexpr float identity = 0;
  ULNA_INLINE Floats operator()(Floats a, Floats b) const { return a + b; }
};

struct Minimum {
  static constexpr float identity = infinity;
  ULNA_INLINE Floats operator()(Floats a, Floats b) const { return strict_minimum(b, a); }
};

struct Maximum {
  static constexpr float identity = -infinity;
  ULNA_INLINE Floats operator()(Floats a, Floats b) const { return strict_maximum(b, a); }
};

/// Combines `term(i)` for each `i` below `count` into `total`. Long folds use four chains, which
/// hides latency. They start afresh for each block, or a sum would grow until it drowned its terms.
template <class Combine, class Term>
ULNA_INLINE Floats fold(Floats total, int64_t count, Term term) {
  constexpr Combine combine;
  constexpr int64_t block = 1024;
  int64_t i = 0;
  while (count - i >= 8) {
    const int64_t end = least(i + block, count);
    Floats chains[4] = {term(i), term(i + 1), term(i + 2), term(i + 3)};
    for (i += 4; i + 4 <= end; i += 4) {
      ULNA_UNROLL
      for (int j = 0; j < 4; ++j) chains[j] = combine(chains[j], term(i + j));
    }
    total = combine(total, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
  }
  for (; i < count; ++i) total = combine(total, term(i));
  return total;
}

/// Combines all the lanes of `term(index, extent)` along a line, and leaves the result in each.
template <class Combine, class Term>
ULNA_INLINE Floats fold_line(int64_t length, Term term) {
  const int64_t whole = length / lanes;
  Floats total = fold<Combine>(floats(Combine::identity), whole,
                               [&](int64_t i) { return term(i * lanes, Whole{}); });
  if (const Part rest{length % lanes}; rest.count > 0) {
    total = Combine{}(total, within(rest, term(whole * lanes, rest), Combine::identity));
  }
  return fold_lanes(total, Combine{});
}

}  // namespace ulna::kernels::ULNA_ISA
