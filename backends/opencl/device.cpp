#include "opencl/device.hpp"

#include <algorithm>
#include <array>
#include <csignal>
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

bool is_usable(const cl::Device& device) {
  return what_is_missing(device).empty();
}

std::string why_unusable(const cl::Device& device) {
  return gpu::text("{:?} lacks {}; use the gles or the cpu back end",
                   device.getInfo<CL_DEVICE_NAME>(), what_is_missing(device));
}

/// Some device must be usable.
const cl::Device& choose(const std::vector<cl::Device>& devices, const std::string& choice) {
  if (choice.empty()) {
    return *std::ranges::max_element(devices, {}, [](const cl::Device& device) {
      return std::pair(is_usable(device), is_gpu(device));
    });
  }
  std::vector<std::string> names;
  for (const cl::Device& device : devices) {
    names.push_back(device.getInfo<CL_DEVICE_NAME>());
    if (!gpu::is_chosen(choice, names.size() - 1, names.back())) continue;
    if (!is_usable(device)) throw Error(ErrorKind::backend, why_unusable(device));
    return device;
  }
  gpu::fail_to_choose(choice, names);
}

Driver start(const cl::Device& device) {
  cl_int status = CL_SUCCESS;
  const cl::Context context(device, nullptr, nullptr, nullptr, &status);
  check(status, "starting");
  const cl::CommandQueue transfers(context, device, 0, &status);
  check(status, "starting");
  return {device, context, transfers, Capabilities::of(device)};
}

std::string why_no_device() {
  if (has_forked()) return forked_reason;
  const std::vector<cl::Device> devices = all_devices();
  if (devices.empty())
    return "no OpenCL driver offers a device; install your GPU's driver, or PoCL";
  return std::ranges::any_of(devices, is_usable) ? "" : why_unusable(devices[0]);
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

std::shared_ptr<gpu::Device> open_device(const std::string& choice) {
  // Never destroyed: drivers shut themselves down at exit, in no certain order.
  static auto& opened = *new std::map<cl_device_id, std::shared_ptr<ClDevice>>;
  static std::mutex mutex;
  if (const std::string reason = why_no_device(); !reason.empty())
    throw Error(ErrorKind::backend, reason);
  const std::vector<cl::Device> devices = all_devices();
  const cl::Device& device = choose(devices, choice);
  const std::scoped_lock lock(mutex);
  std::shared_ptr<ClDevice>& own = opened[device()];
  if (!own) own = std::make_shared<ClDevice>(device);
  return own;
}

BackendInfo backend_info() {
  BackendInfo info = gpu::backend_info(backend_id, [](const BackendOptionValues& options) {
    return open_device(options.at("device"));
  });
  info.description = "OpenCL 1.2 kernels, for a GPU";
  info.unavailable_because = why_no_device;
  return info;
}

}  // namespace ulna::opencl
