#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

#include <ulna/backend/context.hpp>
#include <ulna/backend/ops/classifiers.hpp>

// The tables of `op::Forest`, for those who write and read them.

namespace ulna::op {

template <class Real>
using OrderedBits = std::conditional_t<sizeof(Real) == sizeof(int32_t), int32_t, int64_t>;

/// Integers that are in the order of their floats. Both zeros give 0.
template <class Real>
OrderedBits<Real> ordered_bits(Real x) {
  const auto bits = std::bit_cast<OrderedBits<Real>>(x);
  return bits < 0 ? -(bits & std::numeric_limits<OrderedBits<Real>>::max()) : bits;
}

template <class Integer>
struct ForestNode {
  Integer limit;
  Integer source;
  /// Below, and above.
  std::array<Integer, 2> next;
};

/// What a score starts from.
template <class Real>
Real first_score(ReduceKind kind) {
  constexpr Real infinity = std::numeric_limits<Real>::infinity();
  return kind == ReduceKind::sum ? 0 : kind == ReduceKind::minimum ? infinity : -infinity;
}

/// Casts the votes from `vote` on.
template <class Real>
void cast_votes(ReduceKind kind, const int32_t* targets, const Real* weights, int64_t vote,
                Real* scores) {
  for (bool is_last = false; !is_last; ++vote) {
    is_last = targets[vote] < 0;
    Real& score = scores[is_last ? ~targets[vote] : targets[vote]];
    const Real weight = weights[vote];
    if (kind == ReduceKind::sum) {
      score += weight;
    } else if (kind == ReduceKind::minimum ? weight < score : weight > score) {
      score = weight;
    }
  }
}

/// Throws unless every walk ends at a leaf, and stays within its operands.
void check_forest(const Context& context, const Forest& op, int64_t features, const Tensor& nodes,
                  const Tensor& roots, const Tensor& targets);

}  // namespace ulna::op
