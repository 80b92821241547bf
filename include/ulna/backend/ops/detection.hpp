#pragma once

#include <ulna/backend/ops/attributes.hpp>

// Results whose size depends on the data are padded with zeros, beside an int64 count [1].

namespace ulna::op {

/// boxes [B, N, 4] as opposite corners, scores [B, C, N], overlap threshold [1], score threshold
/// [1], all float32 -> int64 (batch, class, box) triples [B * C * limit, 3], count. For each batch
/// and class, takes up to `limit` boxes that score above the threshold, best first, skipping any
/// whose intersection over union with a taken one is above the overlap threshold.
struct SuppressOverlaps {
  static constexpr std::string_view name = "suppress_overlaps";

  int64_t limit = 0;

  void fields(auto& field) { field("limit", limit); }
};

}  // namespace ulna::op
