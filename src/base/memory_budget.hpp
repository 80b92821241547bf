#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

// Linux grants nearly any allocation, and kills the process when the pages are touched. So whatever
// grows with a tensor is first checked against the budget of this thread's `Call`. Outside any
// call, the limit is the machine's.

namespace ulna {

struct MemoryBudget {
  explicit MemoryBudget(size_t bytes) : limit(bytes) {}

  const size_t limit;
  /// The sum of the live charges.
  std::atomic<size_t> used = 0;
};

/// Throws `out_of_memory` unless `count` items of `size` bytes fit beside what is in use. By
/// itself, this is for memory that is soon freed.
void require_room(size_t count, size_t size = 1);

/// The same, but for memory that would take the place of what is in use.
void require_within_limit(size_t bytes);

/// The bytes that fit beside what is in use.
size_t room_left();

/// Zeros to work in, if there is room for them.
template <class T>
std::vector<T> workspace(size_t count) {
  require_room(count, sizeof(T));
  return std::vector<T>(count);
}

/// Counts bytes as in use for as long as it lives.
class Charge {
 public:
  Charge() = default;
  explicit Charge(size_t bytes);
  Charge(Charge&&) noexcept = default;
  Charge& operator=(Charge&& other) noexcept;
  ~Charge();

 private:
  std::shared_ptr<MemoryBudget> budget_;
  size_t bytes_ = 0;
};

}  // namespace ulna
