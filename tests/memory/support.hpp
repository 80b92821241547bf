#pragma once

#include <atomic>
#include <random>
#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <ulna/backend/memory.hpp>
#include <ulna/error.hpp>

namespace ulna::test {

/// Matches a function that throws an `Error` with `words` in its message.
inline auto fails_with(const std::string& words) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
}

class Random {
 public:
  explicit Random(int seed) : engine_(seed) {}

  /// Both ends are included.
  int between(int64_t low, int64_t high) {
    return static_cast<int>(low + engine_() % (high - low + 1));
  }
  bool one_in(int count) { return between(1, count) == 1; }
  template <class List>
  auto pick(const List& list) {
    return list[between(0, std::ssize(list) - 1)];
  }
  Shape permutation(int rank) {
    Shape axes;
    for (int axis = 0; axis < rank; ++axis) axes.insert(between(0, axis), axis);
    return axes;
  }

 private:
  std::mt19937 engine_;
};

/// Host memory, with a record of what was asked for.
class CountingAllocator final : public Allocator {
 public:
  std::shared_ptr<void> allocate(size_t bytes, size_t alignment) override {
    if (bytes > limit) return nullptr;
    ++calls;
    live_bytes += bytes;
    const std::shared_ptr<void> memory = host_allocator()->allocate(bytes, alignment);
    return {memory.get(), [this, memory, bytes](void*) { live_bytes -= bytes; }};
  }

  size_t largest_buffer() const override { return largest; }

  /// It declares `largest`, but has run out if asked for more than `limit`.
  size_t largest = SIZE_MAX;
  size_t limit = SIZE_MAX;
  std::atomic<int> calls = 0;
  std::atomic<size_t> live_bytes = 0;
};

}  // namespace ulna::test
