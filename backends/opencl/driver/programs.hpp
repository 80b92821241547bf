#pragma once

#include <string_view>

#include "driver/device.hpp"
#include "os/cache_folder.hpp"

namespace ulna::opencl {

/// A program with one kernel. Shapes are never part of it, so a model needs only a few.
struct Program {
  /// Of the kernel, and of its file.
  std::string_view name;
  /// A file that must come before it, if any.
  std::string_view prelude{};
  /// Such as "-DROWS=4".
  std::string macros{};
  Grid local{64, 1, 1};
};

/// From this process's memory, from a binary in `cache`, or else from its source. It lasts for
/// good.
const Kernel& build(Device& device, const Program& program, const CacheFolder& cache);

/// Writes its binary if that isn't cached yet. Some drivers finish compiling only when a kernel
/// first runs, so this should come after that.
void save_binary(const Kernel& kernel);

/// The text of a file in kernels/, which the build embeds.
std::string_view kernel_source(std::string_view name);

}  // namespace ulna::opencl
