#pragma once

#include <ulna/backend/ops/reductions.hpp>

// The parts of classical models that no formula over the other operators does quickly.

namespace ulna::op {

/// features [N, F], nodes [M, 4], roots [R], targets [V], weights [V] -> scores [N, `targets`].
///
/// Each row goes from every root to a leaf, whose votes meet the scores in the order of the roots.
/// Features and weights are both float32 or both float64. Nodes are signed integers as wide, and
/// roots and targets are int32.
///
/// A branch is (limit, source, below, above). It reads the feature `source / 2`, and goes on to the
/// later node `below` if that is at most the limit, and otherwise to `above`. NaN is below if
/// `source` is odd, and otherwise above. A limit is the bits of a float's magnitude, with its sign.
///
/// A leaf is (vote, 0, itself, itself). It has the votes from that one up to the next whose target
/// is negative, which stands for its own complement.
struct Forest {
  static constexpr std::string_view name = "forest";

  /// `sum`, `minimum` or `maximum`. A score that gets no vote is that one's identity.
  ReduceKind kind = ReduceKind::sum;
  int64_t targets = 1;

  void fields(auto& field) {
    field("kind", kind);
    field("targets", targets);
  }
};

/// float32 [N, K, K], the chance of each class against each other one -> each class's own chance
/// [N, K]. This is the second method of Wu, Lin and Weng, and stops as early as LIBSVM does.
struct CouplePairs {
  static constexpr std::string_view name = "couple_pairs";
};

}  // namespace ulna::op
