#pragma once

#include <atomic>

#include <ulna/gl.hpp>

#include "gles/gl_thread.hpp"
#include "gpu/device.hpp"
#include "gpu/errors.hpp"

namespace ulna::gles {

inline constexpr const char* backend_id = "gles";

/// No kernel has more arguments, and a device may allow only four.
inline constexpr int most_arguments = 5;
/// Kernels count the offsets of their arguments in these.
inline constexpr size_t place_alignment = 16;
/// They read whole vectors, even at the end of a tensor.
inline constexpr size_t buffer_slack = 64;

/// The text of a file in kernels/, which the build embeds.
std::string_view kernel_source(std::string_view name);

struct StorageBuffer : gpu::DeviceBuffer {
  explicit StorageBuffer(std::shared_ptr<GlThread> owner) : thread(std::move(owner)) {}
  StorageBuffer(const StorageBuffer&) = delete;
  StorageBuffer& operator=(const StorageBuffer&) = delete;
  ~StorageBuffer();

  std::shared_ptr<GlThread> thread;
  GLuint name = 0;
  size_t bytes = 0;
  /// GL allows one mapping of a buffer, so its tensors share one. Only `thread` changes these.
  mutable std::byte* mapped = nullptr;
  mutable std::atomic<int> maps = 0;
};

/// Where a tensor is.
struct Place {
  const StorageBuffer* buffer = nullptr;
  size_t offset = 0;
};

/// For a handle from a device's factory.
Place place_of(const TensorHandle& handle);

struct Program : gpu::Kernel {
  explicit Program(std::shared_ptr<GlThread> owner) : thread(std::move(owner)) {}
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() override;

  std::shared_ptr<GlThread> thread;
  std::string kernel;
  gpu::Grid local{};
  GLuint name = 0;
  /// The locations of these uniforms.
  GLint origin = -1;
  GLint starts = -1;
  /// The size of its block of parameters, and where each of their words goes in that.
  size_t block_bytes = 0;
  std::vector<GLint> word_offsets;
};

/// A launch whose tensors have been found.
struct Dispatch {
  const Program* program;
  gpu::Grid grid;
  /// The first is never null, and stands in for any that are.
  std::array<Place, most_arguments> places;
  const gpu::DeviceBuffer* parameters = nullptr;
};

/// memory.cpp has its tensors, programs.cpp its kernels, queue.cpp its queues, and application.cpp
/// what concerns the application's own objects.
class GlDevice final : public gpu::Device {
 public:
  /// `shared` may be `EGL_NO_CONTEXT`.
  GlDevice(EGLDisplay display, EGLContext shared)
      : GlDevice(std::make_shared<GlThread>(display, shared), shared != EGL_NO_CONTEXT) {}

  GlThread& thread() const { return *thread_; }

  std::shared_ptr<gpu::DeviceBuffer> make_buffer(size_t bytes) const override;
  gpu::BufferPointer upload(std::span<const std::byte> bytes) const override;
  gpu::BufferPointer upload_parameters(const gpu::Kernel& kernel,
                                       std::span<const std::byte> bytes) const override;
  std::unique_ptr<gpu::Queue> make_queue() override;
  void add_factories(HandleFactoryRegistry& registry) override;

  /// These go through staging buffers. Mapping a tensor maps its whole arena, which a GPU with its
  /// own memory then moves to the host.
  void write(Place to, std::span<const std::byte> bytes);
  void read(Place from, std::span<std::byte> bytes);

  // These four are for the device's thread.

  void unmap(GLenum target) const;
  /// Later commands see what it writes.
  void dispatch(const Dispatch& dispatch);
  /// From the buffer that is bound for reading to the one that is bound for writing.
  void copy_bound(size_t from, size_t to, size_t bytes);
  /// Waits for any commands, and makes sure that they were carried out. Says whether one has set
  /// the fault.
  bool finish();

  /// The word that a kernel sets.
  Place fault() const { return {status_.get()}; }

  /// Whether the calling thread's current context has this one's objects.
  bool shares_with_current_context() const;
  /// Throws unless the device was made to share an application's objects.
  void await_application() const;
  /// Built at its first use.
  const Program& picture_kernel();

 private:
  GlDevice(std::shared_ptr<GlThread> thread, bool is_shared);

  std::unique_ptr<gpu::Kernel> build(const gpu::KernelSpec& spec,
                                     const std::filesystem::path& cache) const override;
  std::shared_ptr<StorageBuffer> create_buffer(size_t bytes, GLenum usage,
                                               std::span<const std::byte> content = {}) const;
  void make_staging();

  std::shared_ptr<GlThread> thread_;
  bool is_shared_;
  gpu::Grid most_groups_{};
  /// The fault, and then the count of receipts.
  std::shared_ptr<StorageBuffer> status_;
  uint32_t dispatches_ = 0;
  bool is_finished_ = true;
  std::unique_ptr<gpu::Kernel> empty_;
  std::once_flag has_staging_;
  std::shared_ptr<StorageBuffer> inbound_;
  std::shared_ptr<StorageBuffer> outbound_;
  std::once_flag has_picture_;
  std::unique_ptr<gpu::Kernel> picture_;
};

// These copy on the device. The application may read its buffer as soon as the second returns.
void copy_buffer(GlDevice& device, const GlBuffer& from, Place to, size_t bytes);
void copy_buffer(GlDevice& device, Place from, const GlBuffer& to, size_t bytes);
void copy_picture(GlDevice& device, const GlTexture& from, Place to, const TensorInfo& info);

}  // namespace ulna::gles
