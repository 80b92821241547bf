#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

// How much of the machine this process may use.

namespace ulna {

/// The cores that its affinity and its cgroup's quota allow.
int available_threads();

/// Linux keeps the top quarter of a 32-bit address space for itself.
inline constexpr size_t address_space_bytes = SIZE_MAX / 4 * 3;

/// The bytes that the machine's memory, its cgroup and its address space allow.
size_t available_memory();

/// Good to a few milliseconds, and far cheaper to read than the standard clocks.
std::chrono::nanoseconds coarse_time();

/// The tightest limits of a process's cgroups and of all above them, in either version's layout.
struct CgroupLimits {
  static constexpr int64_t unlimited = std::numeric_limits<int64_t>::max();

  /// From the `proc` and `sys` folders under `root`.
  static CgroupLimits read(const std::string& root = {});

  int64_t cores = unlimited;
  int64_t bytes = unlimited;
};

}  // namespace ulna
