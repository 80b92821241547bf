#include "backends/cpu/workloads/elementwise.hpp"

#include <cmath>
#include <numeric>

#include <ulna/backend/formulas.hpp>

#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/conversions.hpp"
#include "backends/cpu/workloads/scalar_maps.hpp"
#include "base/data_type.hpp"
#include "base/enum_names.hpp"
#include "base/tensor_info.hpp"
#include "ops/fixed_point/fixed_point.hpp"

// Chooses the kernels for each element-wise operator.

namespace ulna::cpu {
namespace {

using kernels::Kernels;

constexpr double slow = 1;

bool is_float32(const TensorInfo& info) {
  return info.type == DataType::float32;
}

bool is_symmetric_int16(const TensorInfo& info) {
  return info.type == DataType::int16 && info.quantization.zero_point() == 0;
}

kernels::MapConstants bounded(const Bounds& bounds) {
  return {.min = static_cast<float>(bounds.min), .max = static_cast<float>(bounds.max)};
}

kernels::FixedMultiplier fixed(fixed_point::Multiplier multiplier) {
  return {multiplier.mantissa, multiplier.exponent};
}

/// Any function from one byte to another is a table of what the operator gives.
Mapping tabulated(const NodeView& node, const Kernels& kernels) {
  const TensorInfo& input = node.input_info();
  if (!is_8_bit(input.type) || input.quantization.per_channel() ||
      size_of(node.output_info().type) != 1) {
    return {};
  }
  const TensorInfo from = with_shape(input, {256});
  const TensorInfo to = with_shape(node.output_info(), {256});
  // The table is asked for at once, while the view is valid.
  const auto fill = [=](const Context& /*context*/, std::span<std::byte> table) {
    std::array<uint8_t, 256> all{};
    std::iota(all.begin(), all.end(), 0);
    const Tensor bytes = Tensor::borrow(from, std::as_bytes(std::span(all)));
    const Tensor output = Tensor::borrow(to, table);
    node.evaluate({&bytes, 1}, {&output, 1});
  };
  return {.kernel = kernels.byte_maps.look_up,
          .table = Constant::derived(node.key().with("table", from, to), 256, fill)};
}

Mapping clamping(const Bounds& bounds, DataType type, const Kernels& kernels) {
  if (type == DataType::float32) return float_mapping(kernels, "clamp", bounded(bounds));
  const Bounds limits{bounds.min <= lowest_value(type) ? -HUGE_VAL : bounds.min,
                      bounds.max >= highest_value(type) ? HUGE_VAL : bounds.max};
  // The kernels take their limits as floats.
  const auto suits = [&](double limit) {
    return std::isinf(limit) || (limit >= lowest_value(type) && limit < highest_value(type) &&
                                 static_cast<float>(limit) == limit);
  };
  return {suits(limits.min) && suits(limits.max) ? scalar_clamp(type) : nullptr, slow,
          bounded(limits)};
}

Mapping mapping_of(const op::Unary& op, const NodeView& node, const Kernels& kernels) {
  if (is_float32(node.input_info()))
    return float_mapping(kernels, name_of(op.kind), {.alpha = op.alpha, .beta = op.beta});
  const kernels::MapKernel kernel = scalar_unary(op.kind, node.input_info().type);
  return kernel != nullptr ? Mapping{kernel, slow} : tabulated(node, kernels);
}

bool is_constant_two(const TensorView& tensor) {
  return tensor.is_constant() && tensor.info().shape.elements() == 1 &&
         tensor.constant().values<float>()[0] == 2;
}

Mapping float_binary(const op::Binary& op, const NodeView& node, const Kernels& kernels) {
  switch (op.kind) {
    case BinaryKind::equal: return {kernels.byte_maps.equal};
    case BinaryKind::not_equal: return {kernels.byte_maps.not_equal};
    case BinaryKind::less: return {kernels.byte_maps.less};
    case BinaryKind::less_equal: return {kernels.byte_maps.less_equal};
    default: break;
  }
  if (op.kind == BinaryKind::power && op.bounds.unbounded() && is_constant_two(node.input(1)))
    return {.kernel = float_mapping(kernels, "square").kernel, .unary = true};
  return float_mapping(kernels, name_of(op.kind), bounded(op.bounds));
}

Mapping exact_binary(const op::Binary& op, const NodeView& node, const kernels::ByteMaps& maps,
                     kernels::MapConstants constants) {
  const TensorInfo& a = node.input_info(0);
  const TensorInfo& b = node.input_info(1);
  const TensorInfo& result = node.output_info();
  if (op.kind == BinaryKind::multiply) {
    constants.output.fixed = fixed(fixed_point::Multiplication::of(a, b, result).multiplier);
    return {maps.exact_multiply, 0.5, constants};
  }
  const auto addition = fixed_point::Addition::of(a, b, result);
  if (addition.multiplier.exponent > 0) return {};
  constants.inputs[0].fixed = fixed(addition.a.multiplier);
  constants.inputs[1].fixed = fixed(addition.b.multiplier);
  constants.output.fixed = fixed(addition.multiplier);
  constants.left_shift = addition.left_shift;
  return {op.kind == BinaryKind::subtract ? maps.exact_subtract : maps.exact_add, slow, constants};
}

Mapping quantized_binary(const op::Binary& op, const NodeView& node,
                         const kernels::ByteMaps& maps) {
  const TensorInfo& a = node.input_info(0);
  const TensorInfo& b = node.input_info(1);
  const TensorInfo& result = node.output_info();
  const auto scaled = [&](double unit) { return multiplier_to(result.quantization, unit); };
  const bool exact = op.rounding != Rounding::nearest_even;
  const bool multiplies = op.kind == BinaryKind::multiply;
  const double sign = op.kind == BinaryKind::subtract ? -1 : 1;
  const kernels::MapConstants constants{
      .min = static_cast<float>(std::clamp<double>(op.bounds.min, INT16_MIN, INT16_MAX)),
      .max = static_cast<float>(std::clamp<double>(op.bounds.max, INT16_MIN, INT16_MAX)),
      .inputs = {{byte_encoding(a), scaled(a.quantization.scale())},
                 {byte_encoding(b), scaled(sign * b.quantization.scale())}},
      .output = {byte_encoding(result, op.bounds),
                 scaled(double{a.quantization.scale()} * b.quantization.scale())}};
  if (is_symmetric_int16(a) && is_symmetric_int16(b) && is_symmetric_int16(result) && !exact)
    return {multiplies ? maps.multiply_shorts : maps.add_shorts, 0.5, constants};
  if (!is_8_bit(a.type) || !is_8_bit(result.type)) return {};
  if (exact) return exact_binary(op, node, maps, constants);
  if (multiplies) return {maps.multiply, 0.5, constants};
  // The kernel's sums must fit in int32.
  const float reach = constants.inputs[0].multiplier + std::fabs(constants.inputs[1].multiplier);
  return {reach < 0x1p22F ? maps.add : nullptr, 0.5, constants};
}

Mapping unbounded_binary(BinaryKind kind, DataType type, const Kernels& kernels) {
  if (type == DataType::int32 && kind == BinaryKind::multiply)
    return {kernels.byte_maps.multiply_int32};
  const bool divides = kind >= BinaryKind::divide && kind <= BinaryKind::modulo;
  return {.kernel = scalar_binary(kind, type),
          .cycles = divides ? 4 * slow : 0.5,
          .divides = divides && is_integer(type)};
}

Mapping mapping_of(const op::Select& /*op*/, const NodeView& node, const Kernels& kernels) {
  const size_t bytes = size_of(node.output_info().type);
  return {bytes == 4 ? kernels.byte_maps.select : scalar_select(bytes), 0.5};
}

Mapping mapping_of(const op::Clamp& op, const NodeView& node, const Kernels& kernels) {
  const Mapping mapping = clamping(op.bounds, node.input_info().type, kernels);
  return mapping.kernel != nullptr ? mapping : tabulated(node, kernels);
}

Mapping mapping_of(const op::Quantize& op, const NodeView& node, const Kernels& kernels) {
  const auto& [type, shape, quantization] = node.output_info();
  if (quantization.per_channel()) return {};
  return quantizing(type, quantization.scale(), quantization.zero_point(), op.rounding, kernels);
}

Mapping mapping_of(const op::Dequantize& /*op*/, const NodeView& node, const Kernels& kernels) {
  const auto& [type, shape, quantization] = node.input_info();
  if (quantization.per_channel()) return {};
  return dequantizing(type, quantization.scale(), quantization.zero_point(), kernels);
}

Mapping mapping_of(const op::Lookup& /*op*/, const NodeView& node, const Kernels& kernels) {
  const Constant& entries = node.input(1).lazy_constant();
  if (!entries) return {};
  const DataType type = node.input_info().type;
  const size_t bytes = size_of(node.output_info().type);
  if (!is_8_bit(type) || bytes != 1)
    return {.kernel = scalar_lookup(type, bytes), .cycles = slow, .table = entries, .unary = true};
  // The kernel indexes by a byte's bits, and the operator from the type's lowest value.
  const uint8_t flip = byte_encoding(node.input_info()).flip;
  const auto fill = [entries, flip](const Context& context, std::span<std::byte> table) {
    const Buffer source = entries.get(context);
    for (int i = 0; i < 256; ++i) table[i] = source.bytes[i ^ flip];
  };
  return {.kernel = kernels.byte_maps.look_up,
          .table = Constant::derived(entries.key().with("by bits", flip), 256, fill),
          .unary = true};
}

/// Adds the stage that reads the node's inputs.
void begin_with(MapStages& stages, const Mapping& mapping, const NodeView& node) {
  append_stage(stages, mapping, node.output_info().type);
  stages[0].sources = {0, 1, 2};
  stages[0].source_count = static_cast<int8_t>(mapping.unary ? 1 : node.input_count());
}

void append_clamp(MapStages& stages, const Bounds& bounds, DataType type, const Kernels& kernels) {
  if (!bounds.unbounded()) append_stage(stages, clamping(bounds, type, kernels), type);
}

void append_binary(MapStages& stages, const op::Binary& op, const NodeView& node,
                   const Kernels& kernels) {
  const TensorInfo& input = node.input_info();
  if (input.quantization && op.kind <= BinaryKind::multiply)
    return begin_with(stages, quantized_binary(op, node, kernels.byte_maps), node);
  if (is_float32(input) && (op.bounds.unbounded() || !is_comparison(op.kind))) {
    const Mapping mapping = float_binary(op, node, kernels);
    if (mapping.kernel != nullptr) return begin_with(stages, mapping, node);
  }
  begin_with(stages, unbounded_binary(op.kind, input.type, kernels), node);
  append_clamp(stages, op.bounds, node.output_info().type, kernels);
}

void append_rescale(MapStages& stages, const op::Rescale& op, const NodeView& node,
                    const Kernels& kernels) {
  const Mapping table = tabulated(node, kernels);
  if (table.kernel != nullptr || op.rounding != Rounding::nearest_even)
    return begin_with(stages, table, node);
  const TensorInfo& from = node.input_info();
  const TensorInfo& to = node.output_info();
  const float multiplier = multiplier_to(to.quantization, from.quantization.scale());
  if (from.type == DataType::int32 && from.quantization.zero_point() == 0 && is_8_bit(to.type)) {
    const kernels::MapConstants constants{.output = {byte_encoding(to, op.bounds), multiplier}};
    return begin_with(stages, {kernels.byte_maps.rescale, 0.25, constants}, node);
  }
  append_stage(stages, dequantizing(from.type, multiplier, from.quantization.zero_point(), kernels),
               DataType::float32);
  append_stage(stages, quantizing(to.type, 1, to.quantization.zero_point(), op.rounding, kernels),
               to.type);
  append_clamp(stages, op.bounds, to.type, kernels);
}

template <class... Kinds>
Mapping one_mapping(const NodeView& node, const Kernels& kernels) {
  Mapping mapping;
  static_cast<void>((
      (node.as<Kinds>() && (mapping = mapping_of(*node.as<Kinds>(), node, kernels), true)) || ...));
  return mapping;
}

WorkloadPointer make(const NodeView& node, const Target& target) {
  const MapStages stages = stages_of(node, *target.kernels);
  if (!stages.empty()) return make_map_workload(stages, node, target);
  const bool converts = node.as<op::Quantize>() || node.as<op::Dequantize>();
  return converts ? make_per_channel(node, target) : nullptr;
}

}  // namespace

MapStages stages_of(const NodeView& node, const Kernels& kernels) {
  MapStages stages;
  if (const auto* binary = node.as<op::Binary>()) {
    append_binary(stages, *binary, node, kernels);
  } else if (const auto* rescale = node.as<op::Rescale>()) {
    append_rescale(stages, *rescale, node, kernels);
  } else if (node.as<op::Cast>()) {
    if (!append_cast(stages, node.input_info().type, node.output_info().type, kernels)) return {};
  } else {
    using namespace op;
    const Mapping mapping =
        one_mapping<Unary, Select, Clamp, Quantize, Dequantize, Lookup>(node, kernels);
    if (mapping.kernel != nullptr) begin_with(stages, mapping, node);
  }
  const auto is_missing = [](const MapStage& stage) { return stage.mapping.kernel == nullptr; };
  if (std::ranges::any_of(stages, is_missing)) stages.clear();
  return stages;
}

Rules elementwise_rules() {
  using namespace op;
  return rules_for<Unary, Binary, Select, Clamp, Cast, Quantize, Dequantize, Rescale, Lookup>(make);
}

}  // namespace ulna::cpu
