#pragma once

#include <atomic>
#include <cstdlib>
#include <string_view>

#include <dlfcn.h>

// A thin layer over Mesa and PoCL, which makes them act like the device that ULNA_TEST_DEVICE
// names. It ends the process if it is asked for what such a device can't do.
//
//   minimum      OpenGL ES 3.1 with the least that the standard allows, and glslang's checks.
//                Like NVIDIA's driver, it puts atomic counters in a uniform block.
//   truncating   OpenGL ES that rounds every float towards zero
//   mali         OpenCL with inexact division, Arm's imports and dot products, and float16
//   adreno       OpenCL with inexact division, no `fma`, Khronos's dot products, and float16
//   discrete     OpenCL on a GPU with many cores and memory of its own
//   embedded     OpenCL's embedded profile, with no 64-bit integers

namespace ulna::layer {

inline bool is_device(std::string_view name) {
  const char* const chosen = std::getenv("ULNA_TEST_DEVICE");
  return chosen != nullptr && chosen == name;
}

/// Ends the process unless `holds`.
void require(bool holds, const char* what);

/// The driver's own version of a function that the layer defines.
#define ULNA_DRIVER(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

enum class GlFault { none, out_of_memory, dropped_dispatch, silent_reset, reported_reset };
extern std::atomic<GlFault> gl_fault;
/// How often a GL tensor has been mapped.
extern std::atomic<int> host_transfers;
/// How often `clImportMemoryARM` has been called.
extern std::atomic<int> arm_imports;

}  // namespace ulna::layer
