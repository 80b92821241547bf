#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include <ulna/backend/key.hpp>

#include "base/function_ref.hpp"

namespace ulna::opencl {

struct Driver;
struct DeviceBuffer;
struct Kernel;

using BufferPointer = std::shared_ptr<const DeviceBuffer>;
using Grid = std::array<int64_t, 3>;

struct DeviceTraits {
  std::string name;
  /// Changes with the device, its driver or its platform.
  Key identity;
  bool is_cpu = false;
  /// The floats in one of a CPU's vectors.
  int vector_width = 4;
  int64_t largest_group = 1;
  size_t largest_buffer = 0;
  bool shares_host_memory = false;
  /// Whether it can round float quotients correctly, which OpenCL doesn't require.
  bool divides_exactly = false;
};

/// One OpenCL device. The process opens each once, and keeps it. Thread-safe.
class Device {
 public:
  /// `choice` is an index, or part of a name in any letter case. If it is empty, this takes the
  /// first GPU, or else the first device.
  static Device& open(const std::string& choice);
  /// Why there is no device to open, or nothing if there is one.
  static std::string why_none();

  const DeviceTraits& traits() const { return traits_; }
  /// Fails in a forked child.
  const Driver& driver() const;

  std::shared_ptr<DeviceBuffer> allocate(size_t bytes) const;
  BufferPointer upload(std::span<const std::byte> bytes) const;
  template <class T>
  BufferPointer upload(const std::vector<T>& values) const {
    return upload(std::as_bytes(std::span(values)));
  }
  /// The buffer that `key` names. Calls `make` unless some plan still holds it.
  BufferPointer shared(const Key& key, FunctionRef<BufferPointer()> make);

 private:
  Device(const Driver* driver, DeviceTraits traits) : driver_(driver), traits_(std::move(traits)) {}

  const Driver* driver_;
  DeviceTraits traits_;
  std::mutex mutex_;
  std::unordered_map<Key, std::weak_ptr<const DeviceBuffer>, Key::Hash> shared_;
  size_t sweep_at_ = 64;
};

}  // namespace ulna::opencl
