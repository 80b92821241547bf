#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.hpp"
#include "tests/support/graphs.hpp"

namespace ulna::test {

/// A tensor with a forbidden page on one side, so that even a stray read crashes, and guard bytes
/// on the other.
class Guarded {
 public:
  Guarded(const TensorInfo& info, bool at_end) {
    const auto page = static_cast<size_t>(getpagesize());
    const size_t size = round_up(info.bytes() + 64, page);
    auto* base = static_cast<std::byte*>(
        mmap(nullptr, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    const std::shared_ptr<void> owner(base, [=](void* pages) { munmap(pages, size + 2 * page); });
    const std::span memory(base + page, size);
    mprotect(memory.data(), size, PROT_READ | PROT_WRITE);
    std::ranges::fill(memory, pattern);
    tensor = Tensor::borrow(info, at_end ? memory.last(info.bytes()) : memory.first(info.bytes()),
                            owner);
    guard_ = at_end ? memory.first(size - info.bytes()) : memory.subspan(info.bytes());
  }

  bool intact() const { return std::ranges::count(guard_, pattern) == std::ssize(guard_); }

  Tensor tensor;

 private:
  static constexpr std::byte pattern{0xA5};
  std::span<const std::byte> guard_;
};

}  // namespace ulna::test
