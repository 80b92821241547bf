#include <ulna/backend/memory.hpp>

#include "base/arithmetic.hpp"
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

}  // namespace

std::shared_ptr<Allocator> host_allocator() {
  // Never destroyed, because sessions in static storage may outlive it. With no owner, copies of
  // the pointer need no atomic count either.
  static auto* const allocator = new HostAllocator;
  return {std::shared_ptr<void>(), allocator};
}

}  // namespace ulna
