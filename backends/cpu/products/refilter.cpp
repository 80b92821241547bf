#include "backends/cpu/products/refilter.hpp"

#include <cstring>
#include <vector>

namespace ulna::cpu {
namespace {

Quantization spread_scales(const Quantization& original, const Refiltering& change) {
  if (!original.per_channel()) return original;
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  for (int64_t filter = 0; filter < change.filters; ++filter) {
    scales.push_back(original.scale(change.source(filter)));
    zero_points.push_back(original.zero_point(change.source(filter)));
  }
  return {std::move(scales), std::move(zero_points), 0};
}

/// Gives each filter the `size` bytes of its original.
void spread(const Refiltering& change, size_t size, const std::byte* from, std::byte* to) {
  for (int64_t filter = 0; filter < change.filters; ++filter)
    std::memcpy(to + filter * size, from + change.source(filter) * size, size);
}

Constant spread_channels(const Constant& original, int64_t channels, const Refiltering& change) {
  const size_t size = original.size() / channels;
  const auto fill = [=](const Context& context, std::span<std::byte> to) {
    spread(change, size, original.get(context).bytes.data(), to.data());
  };
  return Constant::derived(change.key.with(original.key()), change.filters * size, fill);
}

void write_weights(const TensorInfo& original, const Refiltering& change, const std::byte* from,
                   std::byte* to) {
  const Shape& shape = original.shape;
  const size_t tap_bytes = shape[3] * size_of(original.type);
  const int64_t width = change.columns.size;
  for (int64_t filter = 0; filter < change.filters; ++filter) {
    const int64_t source = change.source(filter);
    for (int64_t i = 0; i < change.rows.size * width; ++i, to += tap_bytes) {
      if (const int64_t tap = change.tap(filter, i / width, i % width); tap >= 0) {
        std::memcpy(to, from + (source * shape[1] * shape[2] + tap) * tap_bytes, tap_bytes);
      } else {
        std::memset(to, original.quantization.zero_point(source), tap_bytes);
      }
    }
  }
}

/// Null if every filter has every tap.
decltype(LayerSpec::has_tap) own_taps(const LayerSpec& original, const Refiltering& change) {
  if (change.has_every_tap && !original.has_tap) return nullptr;
  const int64_t width = change.columns.size;
  auto has_tap = [had_tap = original.has_tap, change, width](int64_t filter, int64_t tap) {
    const int64_t source = change.tap(filter, tap / width, tap % width);
    return source >= 0 && (!had_tap || had_tap(change.source(filter), source));
  };
  for (int64_t filter = 0; filter < change.filters; ++filter) {
    for (int64_t tap = 0; tap < change.rows.size * width; ++tap) {
      if (!has_tap(filter, tap)) return has_tap;
    }
  }
  return nullptr;
}

}  // namespace

LayerSpec refiltered(LayerSpec spec, const Refiltering& change) {
  const Weights original = spec.weights;
  const Shape shape{change.filters, change.rows.size, change.columns.size, original.info.shape[3]};
  const TensorInfo info{original.info.type, shape,
                        spread_scales(original.info.quantization, change)};
  const auto write = std::bind_front(write_weights, original.info, change);
  spec.weights = {info};
  if (original.constant) {
    const auto fill = [=](const Context& context, std::span<std::byte> to) {
      write(original.constant.get(context).bytes.data(), to.data());
    };
    const Key key = change.key.with(original.constant.key(), original.info);
    spec.weights.constant = Constant::derived(key, info.bytes(), fill);
  } else {
    spec.dynamic.refilter_weights = write;
  }
  if (spec.dynamic.bias > 0)
    spec.dynamic.refilter_bias = std::bind_front(spread, change, size_t{kernels::unit_bytes});
  if (spec.input.type == DataType::float32) spec.has_tap = own_taps(spec, change);
  if (spec.bias) spec.bias = spread_channels(spec.bias, spec.filters, change);
  if (spec.rescales) spec.rescales = spread_channels(spec.rescales, spec.filters, change);
  if (spec.epilogue.slopes && spec.epilogue.slopes.size() > sizeof(float)) {
    spec.epilogue.slopes = spread_channels(spec.epilogue.slopes, spec.filters, change);
  }
  spec.filters = change.filters;
  spec.rows = change.rows;
  spec.columns = change.columns;
  spec.output.shape = {spec.images, spec.rows.output, spec.columns.output, spec.filters};
  return spec;
}

}  // namespace ulna::cpu
