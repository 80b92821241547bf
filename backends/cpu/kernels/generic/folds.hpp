#pragma once

#include "backends/cpu/kernels/generic/math.hpp"

// Ways to combine many vectors into one.
namespace ulna::kernels::ULNA_ISA {

struct Sum {
  static constexpr float identity = 0;
  ULNA_INLINE Floats operator()(Floats a, Floats b) const { return a + b; }
};

struct Maximum {
  static constexpr float identity = -infinity;
  ULNA_INLINE Floats operator()(Floats a, Floats b) const { return strict_maximum(b, a); }
};

/// Combines `term(i)` for each `i` below `count` into `total`. Long folds use several chains, which
/// hides latency, though a costly term needs only one. They start afresh for each block, or a sum
/// would grow until it drowned its terms.
template <class Combine, int Chains = 4, class Term>
ULNA_INLINE Floats fold(Floats total, int64_t count, Term term) {
  constexpr Combine combine;
  constexpr int64_t block = 256 * Chains;
  int64_t i = 0;
  while (count - i >= 2 * Chains - 1) {
    const int64_t end = least(i + block, count);
    Floats chains[Chains];
    ULNA_UNROLL
    for (int j = 0; j < Chains; ++j) chains[j] = floats(Combine::identity);
    for (; i + Chains <= end; i += Chains) {
      ULNA_UNROLL
      for (int j = 0; j < Chains; ++j) chains[j] = combine(chains[j], term(i + j));
    }
    ULNA_UNROLL
    for (int j = 1; j < Chains; ++j) chains[0] = combine(chains[0], chains[j]);
    total = combine(total, chains[0]);
  }
  for (; Chains > 1 && i < count; ++i) total = combine(total, term(i));
  return total;
}

/// Combines all the lanes of `term(index, extent)` along a line, and leaves the result in each.
template <class Combine, int Chains = 4, class Term>
ULNA_INLINE Floats fold_line(int64_t length, Term term) {
  const int64_t whole = length / lanes;
  Floats total = fold<Combine, Chains>(floats(Combine::identity), whole,
                                       [&](int64_t i) { return term(i * lanes, Whole{}); });
  if (const Part rest{length % lanes}; rest.count > 0) {
    total = Combine{}(total, within(rest, term(whole * lanes, rest), Combine::identity));
  }
  return fold_lanes(total, Combine{});
}

}  // namespace ulna::kernels::ULNA_ISA
