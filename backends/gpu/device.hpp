#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <unordered_map>

#include <ulna/backend/handle_factory.hpp>
#include <ulna/backend/key.hpp>

#include "gpu/recipe.hpp"

// The seam between this folder and a driver. A GPU back end implements `Device` and `Queue`, and
// brings the kernels that operators/ asks for by name.

namespace ulna::gpu {

struct DeviceTraits {
  std::string name;
  /// Changes with the device, its driver or the GEMM kernel's source.
  Key identity;
  bool is_cpu = false;
  /// The floats in one of a CPU's vectors.
  int vector_width = 4;
  int64_t largest_group = 1;
  size_t largest_buffer = 0;
  bool shares_host_memory = false;
  /// Whether it can round float quotients correctly, which no GPU standard requires.
  bool divides_exactly = false;
};

/// One variant of a kernel. Shapes are never part of it, so a model needs only a few.
struct KernelSpec {
  using Macros = std::vector<std::pair<std::string_view, int>>;

  /// Of the kernel, and of its file.
  std::string_view name;
  /// A file that must come before it, if any.
  std::string_view prelude{};
  Macros macros{};
  Grid local{64, 1, 1};
};

/// Runs launches in order, and returns before they finish.
class Queue : public Stream {
 public:
  virtual void add(const Launch& launch, const Operands& operands) = 0;
};

/// The process opens each device once, and keeps it. Thread-safe.
class Device {
 public:
  explicit Device(DeviceTraits traits) : traits_(std::move(traits)) {}
  virtual ~Device() = default;

  virtual std::shared_ptr<DeviceBuffer> allocate(size_t bytes) const = 0;
  virtual BufferPointer upload(std::span<const std::byte> bytes) const = 0;
  virtual std::unique_ptr<Queue> make_queue() const = 0;
  /// Adds a factory with the back end's id. Its tensors are dense, and bind to `DeviceBuffer`s.
  virtual void add_factories(HandleFactoryRegistry& registry) const = 0;

  const DeviceTraits& traits() const { return traits_; }
  /// Built at its first use. Once a loaded plan has held it, it lasts as long as the device.
  std::shared_ptr<const Kernel> kernel(const KernelSpec& spec, const std::filesystem::path& cache);
  /// The buffer that `key` names. Calls `make` unless some plan still holds it.
  BufferPointer shared(const Key& key, const std::function<BufferPointer()>& make);
  /// Frees the kernels that no plan has kept, such as those that lost in tuning, and forgets the
  /// buffers that are gone.
  void release_unused();

 private:
  struct BuiltKernel {
    std::shared_ptr<const Kernel> kernel;
    bool kept = false;
  };

  /// From a binary in `cache`, or else from its source.
  virtual std::unique_ptr<Kernel> build(const KernelSpec& spec,
                                        const std::filesystem::path& cache) const = 0;

  DeviceTraits traits_;
  std::mutex kernels_mutex_;
  std::unordered_map<Key, BuiltKernel, Key::Hash> kernels_;
  std::mutex buffers_mutex_;
  std::unordered_map<Key, std::weak_ptr<const DeviceBuffer>, Key::Hash> buffers_;
};

}  // namespace ulna::gpu
