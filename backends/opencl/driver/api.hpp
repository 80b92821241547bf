#pragma once

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <mutex>
#include <string_view>

#include <CL/opencl.hpp>

#include "driver/device.hpp"
#include "os/cache_folder.hpp"

// The Khronos bindings are slow to compile, so only this folder sees them.

namespace ulna::opencl {

/// Unless `status` is success, throws an error that says what the device was `doing`.
void check(cl_int status, std::string_view doing);

struct Driver {
  cl::Device device;
  cl::Context context;
  /// For maps, which come between runs' own work.
  cl::CommandQueue transfers;
};

struct DeviceBuffer {
  cl::Buffer memory;
};

struct Kernel {
  std::string name;
  Grid local;
  cl::Program program;
  /// A kernel's arguments are its own state until it is queued.
  mutable std::mutex mutex;
  mutable cl::Kernel entry;
  /// Where its binary belongs, until it has been written there.
  mutable CacheFolder unsaved;
  Key key;
};

}  // namespace ulna::opencl
