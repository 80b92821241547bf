#include <cstring>
#include <numeric>

#include <ulna/backend/formulas.hpp>

#include "backends/cpu/kernels/isa.hpp"
#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/scalar_maps.hpp"
#include "base/data_type.hpp"
#include "base/enum_names.hpp"
#include "base/tensor_info.hpp"
#include "ops/fixed_point/fixed_point.hpp"

// Chooses the kernel for each element-wise operator.

namespace ulna::cpu {
namespace {

using kernels::Kernels;

constexpr double slow = 1;

bool is_float32(const TensorInfo& info) {
  return info.type == DataType::float32;
}

bool is_plain_bytes(const TensorInfo& info) {
  return is_8_bit(info.type) && !info.quantization.per_channel();
}

kernels::MapConstants bounded(const Bounds& bounds) {
  return {.min = static_cast<float>(bounds.min), .max = static_cast<float>(bounds.max)};
}

kernels::FixedMultiplier fixed(fixed_point::Multiplier multiplier) {
  return {multiplier.mantissa, multiplier.exponent};
}

/// Any function from one byte to another is a table of what the operator gives.
Mapping tabulated(const NodeView& node, const Kernels& kernels) {
  if (!is_plain_bytes(node.input_info()) || size_of(node.output_info().type) != 1) return {};
  const TensorInfo from = with_shape(node.input_info(), {256});
  const TensorInfo to = with_shape(node.output_info(), {256});
  std::array<uint8_t, 256> all{};
  std::iota(all.begin(), all.end(), 0);
  // The step asks for the table at once, while the view is valid.
  const auto fill = [=](const Context& /*context*/, std::span<std::byte> table) {
    const Tensor input = Tensor::borrow(from, std::as_bytes(std::span(all)));
    const Tensor output = Tensor::borrow(to, table);
    node.evaluate({&input, 1}, {&output, 1});
  };
  return {.kernel = kernels.byte_maps.look_up,
          .table = Constant::derived(node.key().with("table", from, to), 256, fill)};
}

Mapping mapping_of(const op::Unary& op, const NodeView& node, const Kernels& kernels) {
  if (!is_float32(node.input_info())) return tabulated(node, kernels);
  return float_mapping(kernels, name_of(op.kind), {.alpha = op.alpha, .beta = op.beta});
}

bool is_constant_two(const TensorView& tensor) {
  return tensor.is_constant() && tensor.info().shape.elements() == 1 &&
         tensor.constant().values<float>()[0] == 2;
}

Mapping float_binary(const op::Binary& op, const NodeView& node, const Kernels& kernels) {
  Mapping mapping = float_mapping(kernels, name_of(op.kind), bounded(op.bounds));
  if (mapping.kernel != nullptr || !op.bounds.unbounded()) return mapping;
  switch (op.kind) {
    case BinaryKind::power:
      if (!is_constant_two(node.input(1))) return {};
      return {.kernel = float_mapping(kernels, "square").kernel, .unary = true};
    case BinaryKind::equal: return {kernels.byte_maps.equal};
    case BinaryKind::not_equal: return {kernels.byte_maps.not_equal};
    case BinaryKind::less: return {kernels.byte_maps.less};
    case BinaryKind::less_equal: return {kernels.byte_maps.less_equal};
    default: return {};
  }
}

Mapping quantized_binary(const op::Binary& op, const NodeView& node,
                         const kernels::ByteMaps& maps) {
  const TensorInfo& a = node.input_info(0);
  const TensorInfo& b = node.input_info(1);
  const TensorInfo& result = node.output_info();
  const auto scaled = [&](double unit) { return multiplier_to(result.quantization, unit); };
  const bool exact = op.rounding != Rounding::nearest_even;
  const bool subtracts = op.kind == BinaryKind::subtract;
  kernels::MapConstants constants{
      .inputs = {{byte_encoding(a), scaled(a.quantization.scale())},
                 {byte_encoding(b), scaled((subtracts ? -1.0 : 1.0) * b.quantization.scale())}},
      .output = {byte_encoding(result, op.bounds),
                 scaled(double{a.quantization.scale()} * b.quantization.scale())}};

  if (op.kind == BinaryKind::multiply) {
    if (exact) {
      constants.output.fixed = fixed(fixed_point::Multiplication::of(a, b, result).multiplier);
    }
    return {exact ? maps.exact_multiply : maps.multiply, 0.5, constants};
  }
  if (!exact) return {maps.add, 0.5, constants};
  const auto addition = fixed_point::Addition::of(a, b, result);
  if (addition.multiplier.exponent > 0) return {};
  constants.inputs[0].fixed = fixed(addition.a.multiplier);
  constants.inputs[1].fixed = fixed(addition.b.multiplier);
  constants.output.fixed = fixed(addition.multiplier);
  constants.left_shift = addition.left_shift;
  return {subtracts ? maps.exact_subtract : maps.exact_add, slow, constants};
}

Mapping mapping_of(const op::Binary& op, const NodeView& node, const Kernels& kernels) {
  if (is_float32(node.input_info())) return float_binary(op, node, kernels);
  if (node.input_info().type == DataType::int32 && op.kind == BinaryKind::multiply) {
    return {op.bounds.unbounded() ? kernels.byte_maps.multiply_int32 : nullptr};
  }
  const bool quantized = node.input_info().quantization && op.kind <= BinaryKind::multiply;
  if (!quantized || !is_8_bit(node.input_info().type) || !is_8_bit(node.output_info().type))
    return {};
  return quantized_binary(op, node, kernels.byte_maps);
}

Mapping mapping_of(const op::Select& /*op*/, const NodeView& node, const Kernels& kernels) {
  return {size_of(node.output_info().type) == 4 ? kernels.byte_maps.select : nullptr};
}

Mapping mapping_of(const op::Clamp& op, const NodeView& node, const Kernels& kernels) {
  if (!is_float32(node.input_info())) return tabulated(node, kernels);
  return float_mapping(kernels, "clamp", bounded(op.bounds));
}

Mapping mapping_of(const op::Cast& /*op*/, const NodeView& node, const Kernels& kernels) {
  const kernels::ByteMaps& maps = kernels.byte_maps;
  const TensorInfo from{node.input_info().type};
  if (is_float32(from)) {
    return {node.output_info().type == DataType::float16 ? maps.float_to_float16 : nullptr, slow};
  }
  if (is_8_bit(from.type) && node.output_info().type == DataType::int32) {
    return {.kernel = maps.widen, .constants = {.inputs = {{byte_encoding(from)}}}};
  }
  if (!is_float32(node.output_info())) return tabulated(node, kernels);
  if (from.type == DataType::float16) return {maps.float16_to_float};
  if (from.type == DataType::int32) return {maps.int32_to_float};
  if (size_of(from.type) != 1) return {};
  return {.kernel = maps.dequantize, .constants = {.inputs = {{byte_encoding(from)}}}};
}

Mapping mapping_of(const op::Quantize& op, const NodeView& node, const Kernels& kernels) {
  const TensorInfo& result = node.output_info();
  if (!is_plain_bytes(result)) return {};
  const bool exact = op.rounding != Rounding::nearest_even;
  return {exact ? kernels.byte_maps.exact_quantize : kernels.byte_maps.quantize,
          slow,
          {.alpha = result.quantization.scale(), .output = {byte_encoding(result)}}};
}

Mapping mapping_of(const op::Dequantize& /*op*/, const NodeView& node, const Kernels& kernels) {
  const TensorInfo& input = node.input_info();
  if (!is_plain_bytes(input)) return {};
  return {.kernel = kernels.byte_maps.dequantize,
          .constants = {.inputs = {{byte_encoding(input), input.quantization.scale()}}}};
}

Mapping mapping_of(const op::Rescale& /*op*/, const NodeView& node, const Kernels& kernels) {
  return tabulated(node, kernels);
}

Mapping mapping_of(const op::Lookup& /*op*/, const NodeView& node, const Kernels& kernels) {
  if (!is_8_bit(node.input_info().type) || size_of(node.output_info().type) != 1 ||
      !node.input(1).is_constant()) {
    return {};
  }
  // The kernel indexes by a byte's bits, and the operator from the type's lowest value.
  const uint8_t flip = byte_encoding(node.input_info()).flip;
  const Constant& entries = node.input(1).lazy_constant();
  const auto fill = [entries, flip](const Context& context, std::span<std::byte> table) {
    const Buffer source = entries.get(context);
    for (int i = 0; i < 256; ++i) table[i] = source.bytes[i ^ flip];
  };
  return {.kernel = kernels.byte_maps.look_up,
          .table = Constant::derived(entries.key().with("by bits", flip), 256, fill),
          .unary = true};
}

template <class Kind>
Mapping best_mapping(const Kind& op, const NodeView& node, const Kernels& kernels) {
  Mapping mapping = mapping_of(op, node, kernels);
  return mapping.kernel != nullptr ? mapping : scalar_mapping(node);
}

template <class Kind>
Rule map_rule() {
  return rule_for<Kind>(
      [](const Kind& op, const NodeView& node, const Target& target) {
        return make_map_workload(best_mapping(op, node, *target.kernels), node, target);
      },
      [](const Kind& op, const NodeView& node) {
        // Every instruction set has the same kernels, so any can say whether there is one.
        const Kernels& any = *kernels::available_isas().back().kernels;
        return if_type(best_mapping(op, node, any).kernel != nullptr, node.input_info());
      });
}

}  // namespace

Rules elementwise_rules() {
  return {map_rule<op::Unary>(),      map_rule<op::Binary>(),  map_rule<op::Select>(),
          map_rule<op::Clamp>(),      map_rule<op::Cast>(),    map_rule<op::Quantize>(),
          map_rule<op::Dequantize>(), map_rule<op::Rescale>(), map_rule<op::Lookup>()};
}

}  // namespace ulna::cpu
