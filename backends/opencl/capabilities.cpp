#include <algorithm>
#include <bit>

#include "opencl/device.hpp"

namespace ulna::opencl {
namespace {

bool has_extension(const cl::Device& device, const std::string& name) {
  return gpu::has_extension(device.getInfo<CL_DEVICE_EXTENSIONS>().c_str(), name);
}

bool has_float_ability(const cl::Device& device, cl_device_fp_config ability) {
  return (device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & ability) != 0;
}

bool is_made_by(const cl::Device& device, std::string_view name) {
  return device.getInfo<CL_DEVICE_VENDOR>().starts_with(name);
}

void find_imports(const cl::Device& device, Capabilities& can) {
  const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
  if (has_extension(device, "cl_arm_import_memory")) {
    can.import_arm = reinterpret_cast<decltype(can.import_arm)>(
        clGetExtensionFunctionAddressForPlatform(platform(), "clImportMemoryARM"));
  }
  if (can.import_arm == nullptr) {
    // Mali shares memory with the host, but copies whatever `CL_MEM_USE_HOST_PTR` gives it.
    if (can.shares_host_memory && !is_made_by(device, "ARM")) can.imports = MemorySource::host;
    return;
  }
  if (has_extension(device, "cl_arm_import_memory_host")) can.imports = MemorySource::host;
  if (has_extension(device, "cl_arm_import_memory_dma_buf"))
    can.imports = can.imports | MemorySource::dma_buf;
}

}  // namespace

Capabilities Capabilities::of(const cl::Device& device) {
  cl_bool unified = CL_FALSE;
  device.getInfo(CL_DEVICE_HOST_UNIFIED_MEMORY, &unified);
  Capabilities can{
      .shares_host_memory = unified == CL_TRUE,
      .divides_exactly = has_float_ability(device, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
      .has_fma = has_float_ability(device, CL_FP_FMA) && !is_made_by(device, "QUALCOMM")};
  find_imports(device, can);
  return can;
}

bool is_gpu(const cl::Device& device) {
  return (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0;
}

// The full profile has all of these, and the embedded one need have none.
std::string what_is_missing(const cl::Device& device) {
  if (device.getInfo<CL_DEVICE_PROFILE>() != "FULL_PROFILE" &&
      !has_extension(device, "cles_khr_int64"))
    return "64-bit integers";
  if (!has_float_ability(device, CL_FP_ROUND_TO_NEAREST)) return "rounding to nearest";
  if (!has_float_ability(device, CL_FP_INF_NAN)) return "infinities and NaNs";
  return {};
}

gpu::DeviceTraits traits_of(const cl::Device& device) {
  const std::string name = device.getInfo<CL_DEVICE_NAME>();
  const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
  const auto sizes = device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>();
  const uint32_t width = device.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>();
  // Kernels take offsets as 32-bit numbers.
  const auto largest = static_cast<size_t>(
      std::min<uint64_t>(device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(), UINT32_MAX));
  return {.name = name,
          .identity = Key{}.with(name, device.getInfo<CL_DEVICE_VERSION>(),
                                 device.getInfo<CL_DRIVER_VERSION>(),
                                 platform.getInfo<CL_PLATFORM_VERSION>(), kernel_source("gemm")),
          .is_cpu = !is_gpu(device) && (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) != 0,
          .vector_width = static_cast<int>(std::bit_floor(std::clamp(width, 4U, 16U))),
          .cores = device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>(),
          .largest_group = static_cast<int64_t>(std::bit_floor(
              std::min({device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(), sizes[0], sizes[1]}))),
          .largest_buffer = largest,
          .has_float16_arithmetic = has_extension(device, "cl_khr_fp16"),
          .has_byte_dots = has_extension(device, "cl_khr_integer_dot_product") ||
                           has_extension(device, "cl_arm_integer_dot_product_int8")};
}

}  // namespace ulna::opencl
