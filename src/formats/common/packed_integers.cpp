#include "formats/common/packed_integers.hpp"

#include "base/arithmetic.hpp"
#include "base/fail.hpp"

namespace ulna {

Constant unpacked(const Constant& packed, const TensorInfo& info, int bits) {
  check_model(packed.size() >= ceil_div(checked_mul(info.bytes(), static_cast<size_t>(bits)), 8),
              "{} bytes can't hold {} elements of {} bits", packed.size(), info.bytes(), bits);
  const int sign = info.type == DataType::int8 ? 1 << (bits - 1) : 0;
  const auto fill = [=](const Context& context, std::span<std::byte> memory) {
    const Buffer source = packed.get(context);
    for (size_t i = 0; i < memory.size(); ++i) {
      const uint8_t* const first = &source.as<uint8_t>()[i * bits / 8];
      const size_t shift = i * bits % 8;
      const int field =
          (first[0] | (shift + bits > 8 ? first[1] << 8 : 0)) >> shift & ((1 << bits) - 1);
      memory[i] = static_cast<std::byte>((field ^ sign) - sign);
    }
  };
  return Constant::derived(packed.key().with("unpacked", bits, sign), info.bytes(), fill);
}

}  // namespace ulna
