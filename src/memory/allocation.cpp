#include "memory/allocation.hpp"

#include <algorithm>

#include <ulna/backend/memory.hpp>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "os/pages.hpp"

namespace ulna {
namespace {

class HostAllocator final : public Allocator {
 public:
  std::shared_ptr<void> allocate(size_t bytes, size_t alignment) override {
    if (alignment <= buffer_alignment) return allocate_lasting_bytes(bytes);
    std::shared_ptr<std::byte> memory = allocate_bytes(checked_add(bytes, alignment));
    const auto address = reinterpret_cast<uintptr_t>(memory.get());
    return {memory, memory.get() + (round_up(address, alignment) - address)};
  }
};

/// One allocation holds the views, and then their text.
Tensor copy_of_strings(const Context& context, const Tensor& tensor) {
  size_t size = tensor.bytes().size();
  for (const std::string_view words : tensor.values<std::string_view>())
    size = checked_add(size, words.size());
  context.require_room(size);
  std::shared_ptr<std::byte> memory = allocate_bytes(size);
  const std::span<std::byte> views(memory.get(), tensor.bytes().size());
  auto* view = reinterpret_cast<std::string_view*>(views.data());
  auto* letters = reinterpret_cast<char*>(views.data() + views.size());
  for (const std::string_view words : tensor.values<std::string_view>()) {
    std::construct_at(view++, letters, words.size());
    letters = std::ranges::copy(words, letters).out;
  }
  return Tensor::borrow(tensor.info(), views, std::move(memory));
}

}  // namespace

std::shared_ptr<Allocator> host_allocator() {
  // Never destroyed, because sessions in static storage may outlive it. With no owner, copies of
  // the pointer need no atomic count either.
  static auto* const allocator = new HostAllocator;
  return {std::shared_ptr<void>(), allocator};
}

Tensor uninitialised_tensor(const Context& context, TensorInfo info) {
  const size_t size = info.bytes();
  context.require_room(size);
  std::shared_ptr<std::byte> memory = allocate_bytes(size);
  const std::span<std::byte> bytes(memory.get(), size);
  return Tensor::borrow(std::move(info), bytes, std::move(memory));
}

Tensor zeroed_tensor(const Context& context, TensorInfo info) {
  Tensor tensor = uninitialised_tensor(context, std::move(info));
  std::ranges::fill(tensor.mutable_bytes(), std::byte{0});
  return tensor;
}

Tensor copy_of(const Context& context, const Tensor& tensor) {
  if (tensor.type() == DataType::string) return copy_of_strings(context, tensor);
  Tensor copy = uninitialised_tensor(context, tensor.info());
  std::ranges::copy(tensor.bytes(), copy.mutable_bytes().data());
  return copy;
}

Tensor::Tensor(TensorInfo info) : Tensor(zeroed_tensor(Context(), std::move(info))) {}

Tensor Tensor::clone() const {
  return copy_of(Context(), *this);
}

std::shared_ptr<void> allocate_or_fail(const Context& context, Allocator& allocator, size_t bytes,
                                       size_t alignment) {
  context.require_room(bytes);
  std::shared_ptr<void> memory = allocator.allocate(std::max<size_t>(bytes, 1), alignment);
  if (!memory) {
    fail(ErrorKind::out_of_memory,
         "the allocator has no room for {} bytes; use smaller inputs or free some memory", bytes);
  }
  return memory;
}

}  // namespace ulna
