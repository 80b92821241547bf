#pragma once

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include <ulna/backend/tensor_handle.hpp>

#include "gpu/device.hpp"

namespace ulna::opencl {

/// What only the driver's side needs to know about a device.
struct Capabilities {
  static Capabilities of(const cl::Device& device);

  bool shares_host_memory = false;
  /// The memory that it can use in place.
  MemorySource imports = MemorySource::none;
  /// Mali's way to do that. No command but a kernel may use the buffers that it gives.
  decltype(&clImportMemoryARM) import_arm = nullptr;
  /// Whether it can round float quotients correctly, which the standard doesn't require.
  bool divides_exactly = false;
  /// Where `fma` isn't an instruction it is emulated, at many times the cost.
  bool has_fma = false;
};

bool is_gpu(const cl::Device& device);
/// What the kernels need and the device lacks, or nothing.
std::string what_is_missing(const cl::Device& device);
gpu::DeviceTraits traits_of(const cl::Device& device);

}  // namespace ulna::opencl
