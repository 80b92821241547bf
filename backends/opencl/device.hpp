#pragma once

#include "gpu/device.hpp"
#include "gpu/errors.hpp"
#include "opencl/capabilities.hpp"

namespace ulna::opencl {

inline constexpr const char* backend_id = "opencl";

/// Unless `status` is success, throws an error that says what the device was `doing`.
void check(cl_int status, std::string_view doing);

/// The text of a file in kernels/, which the build embeds.
std::string_view kernel_source(std::string_view name);

struct Driver {
  cl::Device device;
  cl::Context context;
  /// For maps and copies, which come between runs' own work.
  cl::CommandQueue transfers;
  Capabilities can;
};

struct ClBuffer : gpu::DeviceBuffer {
  cl::Buffer memory;
};

struct ClKernel : gpu::Kernel {
  /// Writes its binary if that isn't cached yet. Some drivers finish compiling only when a kernel
  /// first runs, so this should come after that.
  void save_binary() const;

  std::string name;
  gpu::Grid local;
  cl::Program program;
  /// A kernel's arguments are its own state until it is queued.
  mutable std::mutex mutex;
  mutable cl::Kernel entry;
  /// The folder where its binary belongs, until it has been written there.
  mutable std::filesystem::path unsaved;
  Key key;
};

/// memory.cpp has its tensors, programs.cpp its kernels, and queue.cpp its queues.
class ClDevice final : public gpu::Device {
 public:
  explicit ClDevice(const cl::Device& device);

  /// Fails in a forked child.
  const Driver& driver() const;

  std::shared_ptr<gpu::DeviceBuffer> make_buffer(size_t bytes) const override;
  gpu::BufferPointer upload(std::span<const std::byte> bytes) const override;
  std::unique_ptr<gpu::Queue> make_queue() override;
  void add_factories(HandleFactoryRegistry& registry) override;

 private:
  std::unique_ptr<gpu::Kernel> build(const gpu::KernelSpec& spec,
                                     const std::filesystem::path& cache) const override;
  std::shared_ptr<ClBuffer> create_buffer(cl_mem_flags flags, size_t bytes,
                                          const void* content) const;

  Driver driver_;
};

/// Where a tensor is.
struct Place {
  const ClBuffer* buffer = nullptr;
  size_t offset = 0;
  /// Whether the buffer stands for the host's memory, which sees writes only once it is mapped.
  bool needs_map = false;
};

/// For a handle from one of a device's factories.
Place place_of(const TensorHandle& handle);

}  // namespace ulna::opencl
