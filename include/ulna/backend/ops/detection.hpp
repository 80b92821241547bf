#pragma once

#include <ulna/backend/ops/attributes.hpp>

// Results whose size depends on the data are padded with zeros, beside a count [1].

namespace ulna::op {

/// boxes [B, N, 4] as opposite corners, scores [B, C, N], overlap threshold [1], score threshold
/// [1], (softness [1]), all float32 -> int64 (batch, class, box) triples [B * C * limit, 3], int64
/// count. For each batch and class, takes up to `limit` boxes that score above the threshold, best
/// first, skipping any whose intersection over union with a taken one is above the overlap
/// threshold.
///
/// With a softness, this is LiteRT's form. An overlap at the threshold skips a box too, a positive
/// softness is the variance of a Gaussian by which lesser ones lower its score, and a third result
/// has the scores of the boxes taken.
struct SuppressOverlaps {
  static constexpr std::string_view name = "suppress_overlaps";
  static constexpr int newest_version = 3;
  /// A `limit` that stands for `N`.
  static constexpr int64_t unlimited = -1;

  int64_t limit = 0;

  void fields(auto& field) { field("limit", limit); }
  int version(size_t inputs) const { return limit == unlimited ? 3 : inputs > 4 ? 2 : 1; }
};

/// The last step of an SSD, which decodes its boxes and suppresses overlaps among those that score
/// at least `least_score`. All is float32, and offsets and anchors are (y, x, height, width):
///   offsets [1, N, 4 or more], their divisors [4], anchors [N, 4], scores [1, N, C], each box's
///   best score [1, N, 1] -> corners [1, K, 4], classes [1, K], scores [1, K], count,
/// where K is `limit * classes_per_box`.
struct Detect {
  static constexpr std::string_view name = "detect";

  int64_t limit = 0;
  float least_score = 0;
  float overlap_threshold = 0;
  int64_t classes_per_box = 1;
  /// If this is positive, boxes compete within each class. Otherwise they do by their best scores.
  int64_t limit_per_class = 0;

  void fields(auto& field) {
    field("limit", limit);
    field("least_score", least_score);
    field("overlap_threshold", overlap_threshold);
    field("classes_per_box", classes_per_box);
    field("limit_per_class", limit_per_class);
  }
};

}  // namespace ulna::op
