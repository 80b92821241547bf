#pragma once

#include <atomic>
#include <memory>

#include <ulna/backend/ops/attributes.hpp>

namespace ulna::op {

/// Nothing -> float32 values that are new in each run: from 0 up to 1, or if `normal`, with mean 0
/// and deviation 1.
struct Random {
  static constexpr std::string_view name = "random";
  static constexpr bool is_random = true;

  Shape shape;
  bool normal = false;
  /// Unless it is negative, each load of the model repeats the same draws.
  int64_t seed = -1;
  /// Copies share this, so that the draws go on through all the plans and sessions of a model.
  std::shared_ptr<std::atomic<uint32_t>> draws = std::make_shared<std::atomic<uint32_t>>();

  void fields(auto& field) {
    field("shape", shape);
    field("normal", normal);
    field("seed", seed);
  }
};

}  // namespace ulna::op
