#include "formats/tflite/operators/tables.hpp"

#include <algorithm>

#include "base/data_type.hpp"

namespace ulna::tflite {

Term look_up(Term x, const Encoding& result, const Key& key, StoredFunction function) {
  const DataType type = x.type();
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
  const Key whole = key.with(TensorInfo{type, {}, x.quantization()}, table);
  const Constant entries = Constant::derived(whole, table.bytes(), std::move(fill));
  return x.apply(op::Lookup{}, {x.constant(table, entries)});
}

Term look_up(Term x, Term y, const Encoding& result, const Key& key, StoredFunction2 function) {
  check_model(is_8_bit(x.type()) && y.type() == x.type(), "{} and {} should be of one 8-bit type",
              x.info(), y.info());
  // The two bytes make one 16-bit index.
  const auto first = static_cast<int32_t>(lowest_value(x.type()));
  const Encoding index{DataType::int16};
  const Term high = look_up(x, index, Key{}.with("high byte"),
                            [=](int32_t value) { return (value - first) * 256 + INT16_MIN; });
  const Term low =
      look_up(y, index, Key{}.with("low byte"), [=](int32_t value) { return value - first; });
  const Key whole = key.with(x.type(), x.quantization(), y.quantization());
  return look_up(high + low, result, whole, [first, function = std::move(function)](int32_t pair) {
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

Term requantize(Term x, const Encoding& result) {
  const Quantization& from = x.quantization();
  const Quantization& to = result.quantization;
  if (from == to || !from || !to) return x.relabel(to);
  require_quantized(x.encoding());
  require_quantized(result);
  const float scale = std::min(from.scale() * (1 / to.scale()), 0x1p20F);
  const float bias = static_cast<float>(-from.zero_point()) * scale;
  return look_up(x, result, Key{}.with("requantize"), [=](int32_t value) {
    return std::llround(static_cast<float>(value) * scale + bias) + to.zero_point();
  });
}

}  // namespace ulna::tflite
