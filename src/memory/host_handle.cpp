#include <cstdint>

#include <ulna/backend/host_handle.hpp>

#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "memory/reach.hpp"
#include "os/dma_buf.hpp"

namespace ulna {
namespace {

bool is_aligned(const std::byte* address, DataType type) {
  return reinterpret_cast<uintptr_t>(address) % size_of(type) == 0;
}

}  // namespace

HostTensorHandle::HostTensorHandle(TensorInfo info, const Shape& strides,
                                   std::shared_ptr<Allocator> allocator)
    : TensorHandle(std::move(allocator)), strides_(strides), info_(std::move(info)) {}

HostTensorHandle::HostTensorHandle(HostTensorHandle& parent, TensorInfo info, size_t offset,
                                   const Shape& strides)
    : root_(parent.root_),
      offset_(parent.offset_ + offset),
      parent_(&parent),
      strides_(strides),
      info_(std::move(info)) {
  const Reach reach = reach_of(info_, strides_);
  const size_t room = parent.storage_bytes();
  check_argument(offset <= room && -reach.begin <= offset && reach.end <= room - offset,
                 "{} with strides {} at offset {} doesn't fit in its parent of {} bytes", info_,
                 strides_, offset, room);
  check_argument(offset_ % size_of(info_.type) == 0, "offset {} is not aligned for {}", offset,
                 info_.type);
}

std::byte* HostTensorHandle::map(bool blocking) {
  if (parent_) root_->map(blocking);
  check_argument(address() || info_.bytes() == 0,
                 "{} has no memory yet; allocate it, or acquire its memory group", info_);
  return address();
}

void HostTensorHandle::unmap() {
  if (parent_) root_->unmap();
}

std::optional<ExternalMemory> HostTensorHandle::export_as(MemorySource source) {
  if (source != MemorySource::host || !address()) return std::nullopt;
  return ExternalMemory::host(address(), storage_bytes());
}

bool HostTensorHandle::fits(const ExternalMemory& memory) const {
  return memory.source == MemorySource::host && memory.address && memory.bytes >= storage_bytes() &&
         is_aligned(memory.address, info_.type);
}

void HostTensorHandle::require_writable() const {
  check_argument(writable(), "the handle of {} is read-only", info_);
}

ReadOnlyTensorHandle::ReadOnlyTensorHandle(Tensor tensor)
    : HostTensorHandle(tensor.info(), dense_byte_strides(tensor.info()), nullptr),
      tensor_(std::move(tensor)) {
  point_at(tensor_.bytes().data(), false);
}

void ReadOnlyTensorHandle::allocate() {
  fail(ErrorKind::invalid_argument,
       "a read-only handle has its tensor's memory, and can't allocate");
}

OwningTensorHandle::OwningTensorHandle(const TensorInfo& info, std::shared_ptr<Allocator> allocator)
    : HostTensorHandle(info, dense_byte_strides(info), std::move(allocator)) {}

OwningTensorHandle::OwningTensorHandle(TensorInfo info, const Shape& strides,
                                       std::shared_ptr<Allocator> allocator)
    : HostTensorHandle(std::move(info), strides, std::move(allocator)) {
  check_argument(reach_of(this->info(), strides).begin == 0,
                 "only a sub-tensor can have negative strides, such as {}", strides);
}

OwningTensorHandle::~OwningTensorHandle() = default;

std::byte* OwningTensorHandle::map(bool blocking) {
  if (dma_buf_) dma_buf_->begin_access();
  return HostTensorHandle::map(blocking);
}

void OwningTensorHandle::unmap() {
  if (dma_buf_) dma_buf_->end_access();
}

void OwningTensorHandle::bind(const MemoryRegion& region) {
  std::byte* const data = static_cast<std::byte*>(region.buffer) + region.offset;
  check_argument(is_aligned(data, info().type),
                 "the memory for {} is misaligned; an allocator must keep to the alignment that it "
                 "is asked for",
                 info());
  bound_ = data;
  if (!imported_) point_at(bound_, true);
}

bool OwningTensorHandle::import(const ExternalMemory& memory) {
  if (memory.source == MemorySource::dma_buf) {
    std::unique_ptr<DmaBuf> buffer = DmaBuf::map(memory.descriptor, memory.offset, memory.bytes);
    if (!buffer || !fits(ExternalMemory::host(buffer->data(), memory.bytes))) return false;
    point_at(buffer->data(), buffer->writable());
    dma_buf_ = std::move(buffer);
  } else {
    if (!fits(memory)) return false;
    point_at(memory.address, true);
    dma_buf_.reset();
  }
  imported_ = true;
  return true;
}

void OwningTensorHandle::unimport() {
  imported_ = false;
  dma_buf_.reset();
  point_at(bound_, true);
}

PassthroughTensorHandle::PassthroughTensorHandle(const TensorInfo& info)
    : HostTensorHandle(info, dense_byte_strides(info), nullptr) {}

void PassthroughTensorHandle::allocate() {
  fail(ErrorKind::invalid_argument,
       "a passthrough handle uses the caller's memory, and can't allocate; call wrap() instead");
}

}  // namespace ulna
