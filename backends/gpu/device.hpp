#pragma once

#include <climits>
#include <filesystem>
#include <functional>
#include <mutex>
#include <unordered_map>

#include <ulna/backend/handle_factory.hpp>
#include <ulna/backend/key.hpp>
#include <ulna/backend/memory.hpp>

#include "gpu/recipe.hpp"

// The seam between this folder and a driver. A GPU back end implements `Device` and `Queue`, and
// brings the kernels that operators/ asks for by name.

namespace ulna::gpu {

/// For a driver that doesn't say.
inline constexpr int64_t cores_of_a_board = 2;

struct DeviceTraits {
  std::string name;
  /// Changes with the device, its driver or the GEMM kernel's source.
  Key identity;
  bool is_cpu = false;
  /// The floats in one of a CPU's vectors.
  int vector_width = 4;
  /// A GPU's shader cores, each of which needs hundreds of work items to be busy.
  int64_t cores = cores_of_a_board;
  int64_t largest_group = 1;
  size_t largest_buffer = 0;
  /// The tensors and tables that one launch may have, which is at least four.
  int most_arguments = INT_MAX;
  /// The passes that one work item may make, in all of its loops together.
  int64_t most_iterations = INT64_MAX;
  /// Whether sums and products of floats are sure to be the nearest ones, as integer results need.
  bool rounds_to_nearest = true;
  bool has_float16_arithmetic = false;
  /// Whether one instruction sums the products of four bytes.
  bool has_byte_dots = false;
};

/// `names` is a driver's list, or null.
bool has_extension(const char* names, const std::string& name);

/// Whether the value of the option `device` names this one, by its index or by part of its name.
bool is_chosen(const std::string& choice, size_t index, const std::string& name);
[[noreturn]] void fail_to_choose(const std::string& choice, std::span<const std::string> names);

/// One variant of a kernel. Shapes are never part of it, so a model needs only a few.
struct KernelSpec {
  using Macros = std::vector<std::pair<std::string_view, int>>;

  /// Of the kernel, and of its file.
  std::string_view name;
  /// A file that must come before it, if any.
  std::string_view prelude{};
  Macros macros{};
  Grid local{64, 1, 1};
  /// The neighbouring work items that share a sum, and so must be in one group.
  int team = 1;
};

/// Runs launches in order, and returns before they finish.
class Queue : public Stream {
 public:
  virtual void add(const Launch& launch, const Operands& operands) = 0;
};

/// Sessions on one device share it, and so can share the arenas that it allocates. Thread-safe.
class Device : public Allocator {
 public:
  explicit Device(DeviceTraits traits) : traits_(std::move(traits)) {}

  virtual std::shared_ptr<DeviceBuffer> make_buffer(size_t bytes) const = 0;
  virtual BufferPointer upload(std::span<const std::byte> bytes) const = 0;
  /// For one of the structs in parameters.hpp, laid out as `kernel` reads it.
  virtual BufferPointer upload_parameters(const Kernel& /*kernel*/,
                                          std::span<const std::byte> bytes) const {
    return upload(bytes);
  }
  virtual std::unique_ptr<Queue> make_queue() = 0;
  /// Adds a factory with the back end's id. Its tensors are dense, and bind to `DeviceBuffer`s.
  virtual void add_factories(HandleFactoryRegistry& registry) = 0;

  std::shared_ptr<void> allocate(size_t bytes, size_t /*alignment*/) final {
    return make_buffer(bytes);
  }
  size_t largest_buffer() const final { return traits_.largest_buffer; }

  const DeviceTraits& traits() const { return traits_; }
  /// Built at its first use. Once a loaded plan has held it, it lasts as long as the device.
  std::shared_ptr<const Kernel> kernel(const KernelSpec& spec, const std::filesystem::path& cache);
  /// The buffer that `key` names. Calls `make` unless some plan still holds it.
  BufferPointer shared(const Key& key, const std::function<BufferPointer()>& make);
  /// Frees the kernels that no plan has kept, such as those that lost in tuning, and forgets the
  /// buffers that are gone.
  void release_unused();

 protected:
  /// Throws unless one buffer can have this size.
  void check_buffer(size_t bytes) const;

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
