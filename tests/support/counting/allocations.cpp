#include "tests/support/counting/allocations.hpp"

#include <cstdlib>
#include <new>

std::atomic<int64_t> ulna::test::allocations = 0;
std::atomic<int64_t> ulna::test::doomed = -1;

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return ulna::test::allocations++ == ulna::test::doomed ? nullptr : std::malloc(bytes);
}

void* operator new(size_t bytes) {
  void* const memory = operator new(bytes, std::nothrow);
  if (!memory) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}
