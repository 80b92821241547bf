#include "opencl/device.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <cstring>
#include <map>

#include <unistd.h>

#include "opencl/backend.hpp"

namespace ulna::opencl {
namespace {

std::vector<cl::Device> ask_drivers() {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> devices;
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> own;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &own);
    std::ranges::copy_if(own, std::back_inserter(devices), [](const cl::Device& device) {
      return device.getInfo<CL_DEVICE_AVAILABLE>() &&
             device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>();
    });
  }
  return devices;
}

/// A driver that is built on LLVM takes a dozen signals as it starts, and they are the
/// application's. It keeps only SIGFPE, which kernels on a CPU rely on.
void start_drivers() {
  std::array<struct sigaction, NSIG> actions{};
  for (int signal = 1; signal < NSIG; ++signal) sigaction(signal, nullptr, &actions[signal]);
  ask_drivers();
  for (int signal = 1; signal < NSIG; ++signal) {
    if (signal != SIGFPE) sigaction(signal, &actions[signal], nullptr);
  }
}

std::vector<cl::Device> all_devices() {
  static std::once_flag started;
  std::call_once(started, start_drivers);
  return ask_drivers();
}

constexpr const char* forked_reason =
    "OpenCL can't be used after a fork; start processes by spawning";

/// A driver's threads don't survive a fork, so the child would wait for them for ever.
bool has_forked() {
  static const pid_t owner = getpid();
  return getpid() != owner;
}

bool is_gpu(const cl::Device& device) {
  return (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) != 0;
}

size_t choose(const std::vector<cl::Device>& devices, const std::string& choice) {
  if (choice.empty())
    return (std::ranges::find_if(devices, is_gpu) - devices.begin()) % devices.size();
  const bool is_index = choice.find_first_not_of("0123456789") == std::string::npos;
  std::string listed;
  for (size_t i = 0; i < devices.size(); ++i) {
    const std::string name = devices[i].getInfo<CL_DEVICE_NAME>();
    if (is_index ? choice == std::to_string(i)
                 : strcasestr(name.c_str(), choice.c_str()) != nullptr) {
      return i;
    }
    listed += gpu::text("{} {} {:?}", std::string_view(i == 0 ? "" : ","), i, name);
  }
  throw Error(ErrorKind::invalid_argument,
              gpu::text("there is no device {:?}; choose from{}", choice, listed));
}

gpu::DeviceTraits traits_of(const cl::Device& device) {
  const std::string name = device.getInfo<CL_DEVICE_NAME>();
  const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
  const auto sizes = device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>();
  const uint32_t width = device.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>();
  // Kernels take offsets as 32-bit numbers.
  const auto largest = static_cast<size_t>(
      std::min<uint64_t>(device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(), UINT32_MAX));
  cl_bool unified = CL_FALSE;
  device.getInfo(CL_DEVICE_HOST_UNIFIED_MEMORY, &unified);
  return {.name = name,
          .identity = Key{}.with(name, device.getInfo<CL_DEVICE_VERSION>(),
                                 device.getInfo<CL_DRIVER_VERSION>(),
                                 platform.getInfo<CL_PLATFORM_VERSION>(), kernel_source("gemm")),
          .is_cpu = !is_gpu(device) && (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) != 0,
          .vector_width = static_cast<int>(std::bit_floor(std::clamp(width, 4U, 16U))),
          .largest_group = static_cast<int64_t>(std::bit_floor(
              std::min({device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(), sizes[0], sizes[1]}))),
          .largest_buffer = largest,
          .shares_host_memory = unified == CL_TRUE,
          .divides_exactly = (device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() &
                              CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0};
}

Driver start(const cl::Device& device) {
  cl_int status = CL_SUCCESS;
  const cl::Context context(device, nullptr, nullptr, nullptr, &status);
  check(status, "starting");
  const cl::CommandQueue transfers(context, device, 0, &status);
  check(status, "starting");
  return {device, context, transfers};
}

std::string why_no_device() {
  if (has_forked()) return forked_reason;
  if (!all_devices().empty()) return {};
  return "no OpenCL driver offers a device; install your GPU's driver, or PoCL";
}

}  // namespace

void check(cl_int status, std::string_view doing) {
  switch (status) {
    case CL_SUCCESS: return;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_RESOURCES:
    case CL_OUT_OF_HOST_MEMORY:
      throw Error(ErrorKind::out_of_memory,
                  gpu::text("the device ran out of memory or resources while {} (OpenCL error {}); "
                            "try smaller inputs, or the cpu back end",
                            doing, status));
    default:
      throw Error(ErrorKind::backend, gpu::text("the device failed while {} (OpenCL error {}); "
                                                "check its driver, or use the cpu back end",
                                                doing, status));
  }
}

ClDevice::ClDevice(const cl::Device& device) : Device(traits_of(device)), driver_(start(device)) {}

const Driver& ClDevice::driver() const {
  if (has_forked()) throw Error(ErrorKind::backend, forked_reason);
  return driver_;
}

gpu::Device& open_device(const std::string& choice) {
  // Never destroyed: drivers shut themselves down at exit, in no certain order.
  static auto& opened = *new std::map<cl_device_id, ClDevice>;
  static std::mutex mutex;
  if (const std::string reason = why_no_device(); !reason.empty())
    throw Error(ErrorKind::backend, reason);
  const std::vector<cl::Device> devices = all_devices();
  const cl::Device& device = devices[choose(devices, choice)];
  const std::scoped_lock lock(mutex);
  return opened.try_emplace(device(), device).first->second;
}

BackendInfo backend_info() {
  BackendInfo info = gpu::backend_info(backend_id, open_device);
  info.description = "OpenCL 1.2 kernels, for a GPU";
  info.unavailable_because = why_no_device;
  return info;
}

}  // namespace ulna::opencl
