#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include <ulna/backend/tensor_handle.hpp>
#include <ulna/export.hpp>
#include <ulna/tensor.hpp>

namespace ulna {

class DmaBuf;

/// A tensor in plain host memory.
class ULNA_API HostTensorHandle : public TensorHandle {
 public:
  /// A sub-tensor, `offset` bytes into `parent`. It follows its parent to any new memory.
  HostTensorHandle(HostTensorHandle& parent, TensorInfo info, size_t offset, const Shape& strides);

  const TensorInfo& info() const final { return info_; }
  const Shape& strides() const final { return strides_; }
  TensorHandle* parent() const final { return parent_; }
  bool writable() const final { return root_->writable_; }

  std::byte* map(bool blocking) override;
  void unmap() override;
  std::optional<ExternalMemory> export_as(MemorySource source) override;

  /// Describes the same memory as another shape. The caller sees to it that this fits.
  void resize(const Shape& shape, const Shape& strides) {
    info_.shape = shape;
    strides_ = strides;
  }

  /// The first element, or null if the handle has no memory. Only a dma-buf needs `map` first.
  std::byte* address() const noexcept { return root_->data_ ? root_->data_ + offset_ : nullptr; }

  /// The same, typed. Both throw if `T` is not the tensor's type.
  template <class T>
  const T* data() const {
    info_.require_type(data_type_of<T>());
    return reinterpret_cast<const T*>(address());
  }
  /// Also throws unless `writable()`.
  template <class T>
  T* mutable_data() const {
    require_writable();
    return const_cast<T*>(data<T>());
  }

 protected:
  HostTensorHandle(TensorInfo info, const Shape& strides, std::shared_ptr<Allocator> allocator);
  void point_at(const std::byte* data, bool writable) noexcept {
    data_ = const_cast<std::byte*>(data);
    writable_ = writable;
  }
  /// Whether `memory` is host memory that can hold the tensor.
  bool fits(const ExternalMemory& memory) const;

 private:
  void require_writable() const;

  HostTensorHandle* root_ = this;
  std::byte* data_ = nullptr;
  size_t offset_ = 0;
  bool writable_ = true;
  HostTensorHandle* parent_ = nullptr;
  Shape strides_;
  TensorInfo info_;
};

/// The first element of an operand from the host's factory, without a virtual call.
inline std::byte* host_address(const TensorHandle* handle) {
  return static_cast<const HostTensorHandle*>(handle)->address();
}

/// A tensor that may only be read, such as a constant. It keeps the tensor's memory alive.
class ULNA_API ReadOnlyTensorHandle final : public HostTensorHandle {
 public:
  explicit ReadOnlyTensorHandle(Tensor tensor);
  /// Throws.
  void allocate() override;

 private:
  Tensor tensor_;
};

/// A tensor with memory of its own or of its group. It can import host memory and dma-bufs.
class ULNA_API OwningTensorHandle final : public HostTensorHandle {
 public:
  /// `allocator` must give host memory. Null means the default.
  explicit OwningTensorHandle(const TensorInfo& info, std::shared_ptr<Allocator> allocator = {});
  /// The same with padding. `strides` are in bytes.
  OwningTensorHandle(TensorInfo info, const Shape& strides,
                     std::shared_ptr<Allocator> allocator = {});
  ~OwningTensorHandle() override;

  std::byte* map(bool blocking) override;
  void unmap() override;
  void bind(const MemoryRegion& region) override;

  [[nodiscard]] bool import(const ExternalMemory& memory) override;
  /// Goes back to the memory that it had before.
  void unimport() override;

 private:
  std::byte* bound_ = nullptr;
  bool imported_ = false;
  std::unique_ptr<DmaBuf> dma_buf_;
};

/// A tensor over the caller's memory, which may differ from one use to the next.
class ULNA_API PassthroughTensorHandle final : public HostTensorHandle {
 public:
  explicit PassthroughTensorHandle(const TensorInfo& info);

  /// `data` must hold `info().bytes()` and be aligned for the type.
  void wrap(std::byte* data) noexcept { point_at(data, true); }
  void wrap(const std::byte* data) noexcept { point_at(data, false); }
  /// Throws.
  void allocate() override;
};

}  // namespace ulna
