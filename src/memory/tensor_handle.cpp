#include <exception>

#include <ulna/backend/memory.hpp>
#include <ulna/backend/profiler.hpp>
#include <ulna/backend/tensor_handle.hpp>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "memory/allocation.hpp"
#include "memory/reach.hpp"
#include "os/pages.hpp"

namespace ulna {

TensorHandle::TensorHandle(std::shared_ptr<Allocator> allocator)
    : allocator_(std::move(allocator)) {}

TensorHandle::~TensorHandle() = default;

size_t TensorHandle::storage_bytes() const {
  return to_size(reach_of(info(), strides()).end);
}

void TensorHandle::manage(MemoryGroup& group) {
  check_argument(!parent(), "a sub-tensor has its parent's memory; manage the parent instead");
  check_argument(!group_ && !own_memory_,
                 "{} is already managed or allocated; call manage() once, before allocate()",
                 info());
  index_in_group_ = group.begin_lifetime(*this);
  group_ = &group;
}

void TensorHandle::allocate() {
  if (group_) {
    group_->end_lifetime(index_in_group_);
    return;
  }
  if (parent()) return;
  const size_t bytes = storage_bytes();
  if (!allocator_) allocator_ = host_allocator();
  if (!own_memory_) own_memory_ = allocate_or_fail(Context(), *allocator_, bytes, buffer_alignment);
  bind({own_memory_.get(), 0, bytes});
}

void TensorHandle::bind(const MemoryRegion& /*region*/) {
  fail(ErrorKind::invalid_argument, "this handle of {} can't be given memory", info());
}

void TensorHandle::copy_from(const GlBuffer& /*buffer*/) {
  fail(ErrorKind::unsupported, "this handle can't read a GL buffer");
}

void TensorHandle::copy_from(const GlTexture& /*texture*/) {
  fail(ErrorKind::unsupported, "this handle can't read a GL texture");
}

void TensorHandle::copy_to(const GlBuffer& /*buffer*/) {
  fail(ErrorKind::unsupported, "this handle can't write a GL buffer");
}

ScopedMap::ScopedMap(TensorHandle& handle, Profiler* profiler)
    : handle_(handle), profiler_(profiler), exceptions_(std::uncaught_exceptions()) {
  const double start = profiler ? profiler->now() : 0;
  data_ = handle.map(true);
  if (profiler) profiler->add_since(start, ProfileEvent::Kind::buffer_sync, "map");
}

ScopedMap::~ScopedMap() noexcept(false) {
  try {
    const double start = profiler_ ? profiler_->now() : 0;
    handle_.unmap();
    if (profiler_) profiler_->add_since(start, ProfileEvent::Kind::buffer_sync, "unmap");
  } catch (...) {
    if (std::uncaught_exceptions() == exceptions_) throw;
  }
}

}  // namespace ulna
