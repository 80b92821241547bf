#include "backends/cpu/products/packing.hpp"

#include "graph/constant_cache.hpp"
#include "os/pages.hpp"

namespace ulna::cpu {

Buffer streamed_weights(const Context& context, const Key& key, uint64_t bytes,
                        const Constant::Fill& fill) {
  const size_t size = to_size(bytes);
  const auto pack = [&](const Context& call) {
    struct Packed {
      std::shared_ptr<std::byte> memory;
      Charge charge;
    };
    call.require_room(size);
    const auto made =
        std::make_shared<Packed>(Packed{allocate_streamed_bytes(size), call.charge(size)});
    fill(call, {made->memory.get(), size});
    return Buffer{{made->memory.get(), size}, made};
  };
  return cached_weights(context, Constant::provided(key.with(bytes), size, pack));
}

}  // namespace ulna::cpu
