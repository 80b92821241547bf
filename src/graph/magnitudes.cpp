#include "graph/magnitudes.hpp"

#include <algorithm>
#include <array>

#include "base/data_type.hpp"
#include "graph/constant_cache.hpp"

namespace ulna {
namespace {

Magnitudes measure_magnitudes(const Context& context, const Value& constant) {
  const Buffer stored = constant.constant.get(context);
  const DataType type = constant.info.type;
  const auto count = static_cast<size_t>(constant.info.shape.elements());
  Magnitudes range;
  std::array<double, 1024> block{};
  for (size_t first = 0; first < count; first += block.size()) {
    context.check_cancelled();
    const std::span values = std::span(block).first(std::min(block.size(), count - first));
    load_elements(type, stored.bytes.data() + first * size_of(type), values);
    for (const double value : values) {
      const double magnitude = std::isnan(value) ? HUGE_VAL : std::abs(value);
      range = {std::min(range.least, magnitude), std::max(range.greatest, magnitude)};
    }
  }
  return range;
}

}  // namespace

Magnitudes magnitudes_of(const Context& context, const Value& constant) {
  const Key key = constant.constant.key().with(std::string_view("magnitudes"), constant.info.type);
  return recall_fact(context, key, [&] { return measure_magnitudes(context, constant); });
}

}  // namespace ulna
