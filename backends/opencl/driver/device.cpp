#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <cstring>
#include <map>

#include <unistd.h>

#include "base/fail.hpp"
#include "driver/api.hpp"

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
  std::vector<std::string> listed;
  for (size_t i = 0; i < devices.size(); ++i) {
    const std::string name = devices[i].getInfo<CL_DEVICE_NAME>();
    if (is_index ? choice == std::to_string(i)
                 : strcasestr(name.c_str(), choice.c_str()) != nullptr) {
      return i;
    }
    listed.push_back(text("{} {}", i, quote(name)));
  }
  fail(ErrorKind::invalid_argument, "there is no device {}; choose from {}", quote(choice),
       join(listed));
}

DeviceTraits traits_of(const cl::Device& device) {
  const std::string name = device.getInfo<CL_DEVICE_NAME>();
  const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
  const auto sizes = device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>();
  const uint32_t width = device.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>();
  // Kernels take offsets as 32-bit numbers.
  const size_t largest =
      std::min<size_t>(device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(), UINT32_MAX);
  cl_bool unified = CL_FALSE;
  device.getInfo(CL_DEVICE_HOST_UNIFIED_MEMORY, &unified);
  return {.name = name,
          .identity = Key{}.with(name, device.getInfo<CL_DEVICE_VERSION>(),
                                 device.getInfo<CL_DRIVER_VERSION>(),
                                 platform.getInfo<CL_PLATFORM_VERSION>()),
          .is_cpu = !is_gpu(device) && (device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) != 0,
          .vector_width = static_cast<int>(std::bit_floor(std::clamp(width, 4U, 16U))),
          .largest_group = static_cast<int64_t>(std::bit_floor(
              std::min({device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(), sizes[0], sizes[1]}))),
          .largest_buffer = largest,
          .shares_host_memory = unified == CL_TRUE,
          .divides_exactly = (device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() &
                              CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0};
}

const Driver* start(const cl::Device& device) {
  cl_int status = CL_SUCCESS;
  const cl::Context context(device, nullptr, nullptr, nullptr, &status);
  check(status, "starting");
  const cl::CommandQueue transfers(context, device, 0, &status);
  check(status, "starting");
  return new Driver{device, context, transfers};
}

std::shared_ptr<DeviceBuffer> make_buffer(const Device& device, cl_mem_flags flags, size_t bytes,
                                          const void* content) {
  if (bytes > device.traits().largest_buffer) {
    fail(ErrorKind::out_of_memory,
         "{} has no buffer of {} bytes, and at most {}; try smaller inputs, or the memory strategy "
         "`blobs`",
         quote(device.traits().name), bytes, device.traits().largest_buffer);
  }
  cl_int status = CL_SUCCESS;
  cl::Buffer memory(device.driver().context, flags, std::max<size_t>(bytes, 1),
                    const_cast<void*>(content), &status);
  check(status, "allocating a buffer");
  return std::make_shared<DeviceBuffer>(DeviceBuffer{std::move(memory)});
}

}  // namespace

void check(cl_int status, std::string_view doing) {
  switch (status) {
    case CL_SUCCESS: return;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_RESOURCES:
    case CL_OUT_OF_HOST_MEMORY:
      fail(ErrorKind::out_of_memory,
           "the device ran out of memory or resources while {} (OpenCL error {}); try smaller "
           "inputs, or the cpu back end",
           doing, status);
    default:
      fail(
          ErrorKind::backend,
          "the device failed while {} (OpenCL error {}); check its driver, or use the cpu back end",
          doing, status);
  }
}

std::string Device::why_none() {
  if (has_forked()) return forked_reason;
  if (!all_devices().empty()) return {};
  return "no OpenCL driver offers a device; install your GPU's driver, or PoCL";
}

Device& Device::open(const std::string& choice) {
  // Never destroyed: drivers shut themselves down at exit, in no certain order.
  static auto& opened = *new std::map<cl_device_id, Device*>;
  static std::mutex mutex;
  if (const std::string reason = why_none(); !reason.empty())
    fail(ErrorKind::backend, "{}", reason);
  const std::vector<cl::Device> devices = all_devices();
  const cl::Device& device = devices[choose(devices, choice)];
  const std::scoped_lock lock(mutex);
  Device*& entry = opened[device()];
  if (entry == nullptr) entry = new Device(start(device), traits_of(device));
  return *entry;
}

const Driver& Device::driver() const {
  if (has_forked()) fail(ErrorKind::backend, "{}", forked_reason);
  return *driver_;
}

std::shared_ptr<DeviceBuffer> Device::allocate(size_t bytes) const {
  // Where memory is shared, this lets a map skip its copy.
  const cl_mem_flags visible = traits_.shares_host_memory ? CL_MEM_ALLOC_HOST_PTR : 0;
  return make_buffer(*this, CL_MEM_READ_WRITE | visible, bytes, nullptr);
}

BufferPointer Device::upload(std::span<const std::byte> bytes) const {
  return make_buffer(*this, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, bytes.size(), bytes.data());
}

BufferPointer Device::shared(const Key& key, FunctionRef<BufferPointer()> make) {
  const std::scoped_lock lock(mutex_);
  if (shared_.size() >= sweep_at_) {
    std::erase_if(shared_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * shared_.size() + 64;
  }
  BufferPointer buffer = shared_[key].lock();
  if (!buffer) shared_[key] = buffer = make();
  return buffer;
}

}  // namespace ulna::opencl
