#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

namespace ulna {

/// What a session and its clones may hold together. Each `Charge` keeps it alive.
struct MemoryBudget : std::enable_shared_from_this<MemoryBudget> {
  explicit MemoryBudget(size_t bytes) : limit(bytes) {}

  const size_t limit;
  /// The sum of the live charges.
  std::atomic<size_t> used = 0;
};

}  // namespace ulna
