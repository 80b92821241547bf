#include "backends/cpu/workloads/scalar_maps.hpp"

#include <cmath>
#include <functional>
#include <utility>

#include <ulna/backend/formulas.hpp>

#include "base/data_type.hpp"

namespace ulna::cpu {
namespace {

using kernels::Map;
using kernels::MapConstants;
using kernels::MapKernel;

template <class T>
struct Row {
  const T* data;
  int64_t step;

  Row(const Map::Input& input, int64_t row)
      : data(reinterpret_cast<const T*>(input.data + row * input.stride)),
        step(input.repeats ? 0 : 1) {}
  T operator[](int64_t index) const { return data[index * step]; }
};

template <class Out, class... In, class Function>
void map_elements(const Map& map, Function function) {
  const int64_t columns = map.columns;
  const auto map_row = [&](Out* to, Row<In>... rows) {
    for (int64_t i = 0; i < columns; ++i) to[i] = static_cast<Out>(function(rows[i]...));
  };
  [&]<size_t... Input>(std::index_sequence<Input...>) {
    for (int64_t row = 0; row < map.rows; ++row) {
      map_row(reinterpret_cast<Out*>(map.output + row * map.output_stride),
              {map.inputs[Input], row}...);
    }
  }(std::index_sequence_for<In...>());
}

template <class Function, class Out, class... In>
void kernel(const Map& map, const MapConstants& /*constants*/) {
  map_elements<Out, In...>(map, Function());
}

// ---- Indices and masks ----

using Least = decltype([](auto a, auto b) { return std::min(a, b); });
using Greatest = decltype([](auto a, auto b) { return std::max(a, b); });
using Choose = decltype([](uint8_t holds, auto a, auto b) { return holds != 0 ? a : b; });

template <class T>
MapKernel integer_binary(BinaryKind kind) {
  // Unsigned arithmetic wraps.
  using U = std::make_unsigned_t<T>;
  switch (kind) {
    case BinaryKind::add: return kernel<std::plus<>, U, U, U>;
    case BinaryKind::subtract: return kernel<std::minus<>, U, U, U>;
    case BinaryKind::multiply: return kernel<std::multiplies<>, U, U, U>;
    case BinaryKind::minimum: return kernel<Least, T, T, T>;
    case BinaryKind::maximum: return kernel<Greatest, T, T, T>;
    case BinaryKind::equal: return kernel<std::equal_to<>, uint8_t, T, T>;
    case BinaryKind::not_equal: return kernel<std::not_equal_to<>, uint8_t, T, T>;
    case BinaryKind::less: return kernel<std::less<>, uint8_t, T, T>;
    case BinaryKind::less_equal: return kernel<std::less_equal<>, uint8_t, T, T>;
    default: return nullptr;
  }
}

MapKernel plain_binary(BinaryKind kind, DataType type) {
  if (type == DataType::int64) return integer_binary<int64_t>(kind);
  if (type == DataType::int32) return integer_binary<int32_t>(kind);
  if (type == DataType::int8) return integer_binary<int8_t>(kind);
  if (type != DataType::boolean) return nullptr;
  if (kind == BinaryKind::bitwise_and) return kernel<std::logical_and<>, uint8_t, uint8_t, uint8_t>;
  return kind == BinaryKind::bitwise_or ? kernel<std::logical_or<>, uint8_t, uint8_t, uint8_t>
                                        : nullptr;
}

MapKernel select(size_t size) {
  if (size == 1) return kernel<Choose, uint8_t, uint8_t, uint8_t, uint8_t>;
  if (size == 2) return kernel<Choose, uint16_t, uint8_t, uint16_t, uint16_t>;
  return size == 8 ? kernel<Choose, uint64_t, uint8_t, uint64_t, uint64_t> : nullptr;
}

template <class From>
MapKernel cast_from(DataType to) {
  switch (to) {
    case DataType::float32: return kernel<std::identity, float, From>;
    case DataType::int32: return kernel<std::identity, int32_t, From>;
    case DataType::int64: return kernel<std::identity, int64_t, From>;
    case DataType::boolean: return kernel<std::identity, bool, From>;
    default: return nullptr;
  }
}

MapKernel cast(DataType from, DataType to) {
  if (from == DataType::int64) return cast_from<int64_t>(to);
  if (from == DataType::int32) return cast_from<int32_t>(to);
  return from == DataType::boolean || from == DataType::uint8 ? cast_from<uint8_t>(to) : nullptr;
}

template <class Out, class In>
void look_up(const Map& map, const MapConstants& constants) {
  const Out* table = reinterpret_cast<const Out*>(constants.table) - std::numeric_limits<In>::min();
  map_elements<Out, In>(map, [table](In x) { return table[x]; });
}

template <class In>
MapKernel look_up_from(size_t size) {
  if (size == 1) return look_up<uint8_t, In>;
  if (size == 2) return look_up<uint16_t, In>;
  return size == 4 ? look_up<uint32_t, In> : nullptr;
}

Mapping lookup(const NodeView& node) {
  const size_t size = size_of(node.output_info().type);
  Mapping mapping{.cycles = 1, .table = node.input(1).lazy_constant(), .unary = true};
  if (!mapping.table) return {};
  if (node.input_info().type == DataType::int8) mapping.kernel = look_up_from<int8_t>(size);
  if (node.input_info().type == DataType::uint8) mapping.kernel = look_up_from<uint8_t>(size);
  if (node.input_info().type == DataType::int16) mapping.kernel = look_up_from<int16_t>(size);
  return mapping;
}

// ---- Quantised int16, with zero points of 0 and the default rounding ----

/// Stores `function(multipliers, inputs...)`, rounded and clamped.
template <class Function, class... In>
void to_int16(const Map& map, const MapConstants& constants) {
  map_elements<int16_t, In...>(map, [c = constants](In... x) {
    const float value = Function()(c.inputs[0].multiplier, c.inputs[1].multiplier, x...);
    // Adding this rounds to the nearest integer, without a call.
    constexpr float rounder = 0x1.8p23F;
    return std::clamp(value, c.min, c.max) + rounder - rounder;
  });
}

using Sum = decltype([](float m, float n, float a, float b) { return a * m + b * n; });
using Product = decltype([](float m, float, float a, float b) { return a * b * m; });
using Scaled = decltype([](float m, float, float x) { return x * m; });
using Steps = decltype([](float scale, float, float x) {
  // A denormal scale counts as zero, so even 0 can give NaN.
  const float steps = x / scale;
  return std::isnan(steps) ? 0 : steps;
});

void from_int16(const Map& map, const MapConstants& constants) {
  map_elements<float, int16_t>(map, [scale = constants.alpha](float x) { return x * scale; });
}

bool is_symmetric_int16(const TensorInfo& info) {
  const Quantization& quantization = info.quantization;
  return info.type == DataType::int16 && quantization && !quantization.per_channel() &&
         quantization.zero_point() == 0;
}

Mapping int16_result(MapKernel kernel, const Bounds& bounds, float first, float second = 0) {
  return {kernel,
          3,
          {.min = static_cast<float>(std::clamp<double>(bounds.min, INT16_MIN, INT16_MAX)),
           .max = static_cast<float>(std::clamp<double>(bounds.max, INT16_MIN, INT16_MAX)),
           .inputs = {{.multiplier = first}, {.multiplier = second}}}};
}

Mapping int16_mapping(const NodeView& node) {
  const Quantization& result = node.output_info().quantization;
  const double scale = node.input_info().quantization.scale();
  const auto rounds_plainly = [](const auto* op) {
    return op && op->rounding == Rounding::nearest_even;
  };
  if (rounds_plainly(node.as<op::Quantize>()))
    return int16_result(to_int16<Steps, float>, {}, result.scale());
  if (!is_symmetric_int16(node.input_info())) return {};
  if (const auto* op = node.as<op::Clamp>())
    return int16_result(to_int16<Scaled, int16_t>, op->bounds, 1);
  if (const auto* op = node.as<op::Rescale>(); rounds_plainly(op)) {
    return int16_result(to_int16<Scaled, int16_t>, op->bounds, multiplier_to(result, scale));
  }
  const auto* op = node.as<op::Binary>();
  if (!rounds_plainly(op) || op->kind > BinaryKind::multiply ||
      !is_symmetric_int16(node.input_info(1)))
    return {};
  const double other = node.input_info(1).quantization.scale();
  if (op->kind == BinaryKind::multiply) {
    return int16_result(to_int16<Product, int16_t, int16_t>, op->bounds,
                        multiplier_to(result, scale * other));
  }
  return int16_result(to_int16<Sum, int16_t, int16_t>, op->bounds, multiplier_to(result, scale),
                      multiplier_to(result, op->kind == BinaryKind::add ? other : -other));
}

}  // namespace

Mapping scalar_mapping(const NodeView& node) {
  const TensorInfo& input = node.input_info();
  if (node.as<op::Lookup>()) return lookup(node);
  if (node.as<op::Select>()) return {select(size_of(node.output_info().type)), 1};
  if (node.as<op::Cast>()) return {cast(input.type, node.output_info().type), 1};
  if (node.as<op::Dequantize>() && is_symmetric_int16(input)) {
    return {from_int16, 1, {.alpha = input.quantization.scale()}};
  }
  if (is_symmetric_int16(node.output_info())) return int16_mapping(node);
  const auto* binary = node.as<op::Binary>();
  if (!binary || !binary->bounds.unbounded() ||
      (input.quantization && binary->kind <= BinaryKind::multiply))
    return {};
  return {plain_binary(binary->kind, input.type), 1};
}

}  // namespace ulna::cpu
