#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <ulna/export.hpp>
#include <ulna/tensor.hpp>

namespace ulna {

class Allocator;
class MemoryGroup;
class Profiler;
struct GlBuffer;
struct GlTexture;

/// Part of a buffer that an `Allocator` gave.
struct MemoryRegion {
  /// An address for host memory. For a device, whatever its allocator returns.
  void* buffer = nullptr;
  size_t offset = 0;
  size_t bytes = 0;
};

/// The kinds of memory that can pass between owners without a copy. Combine them with `|`.
enum class MemorySource : uint32_t { none = 0, host = 1, dma_buf = 2 };

constexpr MemorySource operator|(MemorySource a, MemorySource b) {
  return MemorySource{static_cast<uint32_t>(a) | static_cast<uint32_t>(b)};
}
constexpr MemorySource operator&(MemorySource a, MemorySource b) {
  return MemorySource{static_cast<uint32_t>(a) & static_cast<uint32_t>(b)};
}

/// Memory that someone else owns, and keeps alive while it is imported.
struct ExternalMemory {
  MemorySource source = MemorySource::none;
  /// For `host`.
  std::byte* address = nullptr;
  /// For `dma_buf`.
  int descriptor = -1;
  size_t offset = 0;
  /// How much there is, from `address` or `offset` on.
  size_t bytes = 0;

  static ExternalMemory host(std::byte* address, size_t bytes) {
    return {MemorySource::host, address, -1, 0, bytes};
  }
  static ExternalMemory dma_buf(int descriptor, size_t offset, size_t bytes) {
    return {MemorySource::dma_buf, nullptr, descriptor, offset, bytes};
  }
};

/// Moves all of a dense tensor between the host and a device. The host's bytes are finished with
/// when each returns.
class Transfers {
 public:
  virtual void upload(std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to) = 0;

 protected:
  ~Transfers() = default;
};

/// A tensor in some back end's memory.
class ULNA_API TensorHandle {
 public:
  TensorHandle(const TensorHandle&) = delete;
  TensorHandle& operator=(const TensorHandle&) = delete;
  virtual ~TensorHandle();

  virtual const TensorInfo& info() const = 0;
  const Shape& shape() const { return info().shape; }
  /// In bytes, outermost first.
  virtual const Shape& strides() const = 0;
  /// The handle that this is part of, or null.
  virtual TensorHandle* parent() const { return nullptr; }
  /// The memory that the tensor needs. By default, up to the end of its last element.
  virtual size_t storage_bytes() const;
  virtual bool writable() const { return true; }

  /// Makes the elements visible to the host until `unmap`, and gives the address of the first.
  /// Unless `blocking`, they may be touched only after the back end's next `Stream::wait`.
  virtual std::byte* map(bool blocking) = 0;
  virtual void unmap() = 0;
  /// What copies should use in place of a map, which on a device with its own memory moves the
  /// elements both ways. Null if a map is as cheap.
  virtual Transfers* transfers() { return nullptr; }

  /// Starts the tensor's lifetime in `group`, which gives it memory whenever it is acquired.
  void manage(MemoryGroup& group);
  /// Ends the lifetime of a managed handle. Any other gets memory of its own, at once.
  virtual void allocate();
  /// Gives the handle its memory, in place of any that it had. `allocate` and the group call this.
  virtual void bind(const MemoryRegion& region);

  /// Uses `memory` until `unimport` or the next import. Returns false, and changes nothing, if it
  /// is of another source, too small or misaligned.
  [[nodiscard]] virtual bool import(const ExternalMemory& /*memory*/) { return false; }
  virtual void unimport() {}
  /// The handle's memory as `source`, for another handle to import.
  virtual std::optional<ExternalMemory> export_as(MemorySource /*source*/) { return std::nullopt; }

  /// These copy on the device, for a factory that `copies_gl_objects`. By default they throw.
  virtual void copy_from(const GlBuffer& buffer);
  virtual void copy_from(const GlTexture& texture);
  virtual void copy_to(const GlBuffer& buffer);

 protected:
  /// `allocator` serves `allocate` if the handle is not managed. Null means host memory.
  explicit TensorHandle(std::shared_ptr<Allocator> allocator = nullptr);

 private:
  std::shared_ptr<Allocator> allocator_;
  std::shared_ptr<void> own_memory_;
  MemoryGroup* group_ = nullptr;
  size_t index_in_group_ = 0;
};

/// Maps a handle for as long as it lives. The time taken shows as buffer synchronisation.
class ULNA_API ScopedMap {
 public:
  explicit ScopedMap(TensorHandle& handle, Profiler* profiler = nullptr);
  ScopedMap(const ScopedMap&) = delete;
  ScopedMap& operator=(const ScopedMap&) = delete;
  /// Passes on an error from `unmap`, unless another is already on its way.
  ~ScopedMap() noexcept(false);

  std::byte* data() const { return data_; }

 private:
  TensorHandle& handle_;
  Profiler* profiler_;
  std::byte* data_;
  int exceptions_;
};

}  // namespace ulna
