#include "formats/tflite/operators/tables.hpp"

#include <algorithm>

#include "base/data_type.hpp"

namespace ulna::tflite {

ValueId look_up(Builder& b, ValueId x, const Encoding& result, const Key& key,
                StoredFunction function) {
  const DataType type = b.type(x);
  check_supported(is_8_bit(type) || type == DataType::int16, "is not implemented for {}", type);
  const TensorInfo table{result.type, {is_8_bit(type) ? 256 : 65536}, result.quantization};
  auto fill = [type, table, function = std::move(function)](const Context& /*context*/,
                                                            std::span<std::byte> memory) {
    const auto first = static_cast<int32_t>(lowest_value(type));
    std::vector<double> entries(table.shape[0]);
    for (int32_t i = 0; i < std::ssize(entries); ++i) {
      entries[i] = static_cast<double>(function(first + i));
    }
    store_elements(table.type, entries, memory.data());
  };
  const Key whole = key.with(TensorInfo{type, {}, b.info(x).quantization}, table);
  const Constant entries = Constant::derived(whole, table.bytes(), std::move(fill));
  return b.add(op::Lookup{}, {x, b.constant(table, entries)});
}

ValueId look_up(Builder& b, ValueId x, ValueId y, const Encoding& result, const Key& key,
                StoredFunction2 function) {
  check_model(is_8_bit(b.type(x)) && b.type(y) == b.type(x),
              "{} and {} should be of one 8-bit type", b.info(x), b.info(y));
  // The two bytes make one 16-bit index.
  const auto first = static_cast<int32_t>(lowest_value(b.type(x)));
  const Encoding index{DataType::int16};
  const ValueId high = look_up(b, x, index, Key{}.with("high byte"),
                               [=](int32_t value) { return (value - first) * 256 + INT16_MIN; });
  const ValueId low =
      look_up(b, y, index, Key{}.with("low byte"), [=](int32_t value) { return value - first; });
  const Key whole = key.with(b.type(x), b.info(x).quantization, b.info(y).quantization);
  return look_up(b, b.binary(BinaryKind::add, high, low), result, whole,
                 [first, function = std::move(function)](int32_t pair) {
                   return function((pair - INT16_MIN) / 256 + first, (pair & 255) + first);
                 });
}

void require_quantized(const Encoding& encoding) {
  const Quantization& quantization = encoding.quantization;
  check_supported(quantization && !quantization.per_channel(),
                  "is not implemented for {} without one scale and zero point", encoding.type);
  check_model(quantization.scale() > 0 &&
                  quantization.zero_point() >= lowest_value(encoding.type) &&
                  quantization.zero_point() <= highest_value(encoding.type),
              "{} can't have scale {} and zero point {}", encoding.type, quantization.scale(),
              quantization.zero_point());
}

ValueId requantize(Builder& b, ValueId x, const Encoding& result) {
  const Quantization& from = b.info(x).quantization;
  const Quantization& to = result.quantization;
  if (from == to || !from || !to) return b.relabel(x, to);
  require_quantized(b.encoding(x));
  require_quantized(result);
  const float scale = std::min(from.scale() * (1 / to.scale()), 0x1p20F);
  const float bias = static_cast<float>(-from.zero_point()) * scale;
  return look_up(b, x, result, Key{}.with("requantize"), [=](int32_t value) {
    return std::llround(static_cast<float>(value) * scale + bias) + to.zero_point();
  });
}

}  // namespace ulna::tflite
