#include "formats/common/packed_integers.hpp"

#include "base/arithmetic.hpp"
#include "base/fail.hpp"

namespace ulna {

Constant unpacked(const Constant& packed, const TensorInfo& info, int bits) {
  const size_t per_byte = 8 / bits;
  check_model(packed.size() >= ceil_div(info.bytes(), per_byte),
              "{} bytes can't hold {} elements of {} bits", packed.size(), info.bytes(), bits);
  const int sign = info.type == DataType::int8 ? 1 << (bits - 1) : 0;
  const auto fill = [=](const Context& context, std::span<std::byte> memory) {
    const Buffer source = packed.get(context);
    for (size_t i = 0; i < memory.size(); ++i) {
      const int field = source.as<uint8_t>()[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
      memory[i] = static_cast<std::byte>((field ^ sign) - sign);
    }
  };
  return Constant::derived(packed.key().with("unpacked", bits, sign), info.bytes(), fill);
}

}  // namespace ulna
