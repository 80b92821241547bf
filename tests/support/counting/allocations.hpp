#pragma once

// A program that links the target `counting_new` has an `operator new` that counts. The library's
// own buffers are counted too, through the `shared_ptr` that owns each.

#include <atomic>
#include <cstdint>

namespace ulna::test {

/// How many there have been, on all threads.
extern std::atomic<int64_t> allocations;
/// The number of the allocation that is to fail.
extern std::atomic<int64_t> doomed;

}  // namespace ulna::test
