#include "gpu/operators/elementwise.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include <ulna/backend/formulas.hpp>

#include "gpu/operators/operators.hpp"

namespace ulna::gpu {
namespace {

constexpr int immediate = -1;

std::optional<Code> code_of(UnaryKind kind) {
  switch (kind) {
    case UnaryKind::abs: return op_abs;
    case UnaryKind::sign: return op_sign;
    case UnaryKind::ceil: return op_ceil;
    case UnaryKind::floor: return op_floor;
    case UnaryKind::round: return op_round;
    case UnaryKind::sqrt: return op_sqrt;
    case UnaryKind::rsqrt: return op_rsqrt;
    case UnaryKind::exp: return op_exp;
    case UnaryKind::log: return op_log;
    case UnaryKind::erf: return op_erf;
    case UnaryKind::sin: return op_sin;
    case UnaryKind::cos: return op_cos;
    case UnaryKind::tanh: return op_tanh;
    case UnaryKind::sigmoid: return op_sigmoid;
    case UnaryKind::softplus: return op_softplus;
    case UnaryKind::gelu: return op_gelu;
    case UnaryKind::gelu_tanh: return op_gelu_tanh;
    case UnaryKind::swish: return op_swish;
    case UnaryKind::hard_swish: return op_hard_swish;
    case UnaryKind::hard_sigmoid: return op_hard_sigmoid;
    case UnaryKind::leaky_relu: return op_prelu;
    case UnaryKind::elu: return op_elu;
    default: return std::nullopt;
  }
}

float zero_of(const TensorInfo& info) {
  return static_cast<float>(info.quantization.zero_point());
}

/// Whether a float holds each of its stored values.
bool fits_floats(const TensorInfo& info) {
  return is_float(info.type) || (info.quantization && size_of(info.type) <= 2);
}

std::optional<Code> code_of(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::add: return op_add;
    case BinaryKind::subtract: return op_subtract;
    case BinaryKind::multiply: return op_multiply;
    case BinaryKind::divide: return op_divide;
    case BinaryKind::power: return op_power;
    case BinaryKind::minimum: return op_minimum;
    case BinaryKind::maximum: return op_maximum;
    case BinaryKind::prelu: return op_prelu;
    case BinaryKind::equal: return op_equal;
    case BinaryKind::not_equal: return op_not_equal;
    case BinaryKind::less: return op_less;
    case BinaryKind::less_equal: return op_less_equal;
    case BinaryKind::bitwise_and: return op_and;
    case BinaryKind::bitwise_or: return op_or;
    case BinaryKind::bitwise_xor: return op_xor;
    default: return std::nullopt;
  }
}

bool needs_floats(Code code) {
  return code == op_divide || code == op_power || code == op_prelu;
}

Mapping mapping_of(const std::vector<TensorInfo>& operands, const TensorInfo& output, int work) {
  Mapping mapping{.output_type = element_of(output.type), .work = work};
  std::vector<ViewAddressing> places;
  for (const TensorInfo& operand : operands) {
    mapping.types[places.size()] = element_of(operand.type);
    places.push_back({0, broadcast_strides(operand.shape, output.shape)});
  }
  mapping.loops = loops_over(output.shape, places);
  return mapping;
}

Code whole_number_code(const NodeView& node) {
  if (node.as<op::Select>()) return op_select;
  if (node.as<op::Cast>()) return op_load;
  const auto* op = node.as<op::Binary>();
  const bool is_plain = op != nullptr && !node.input_info().quantization && op->bounds.unbounded();
  const std::optional<Code> code = is_plain ? code_of(op->kind) : std::nullopt;
  check_supported(code && !needs_floats(*code), "has no {} of {}", node.name(),
                  to_string(node.input_info().type));
  return *code;
}

Mapping whole_number_mapping(const NodeView& node) {
  std::vector<TensorInfo> operands(node.input_count());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = node.input_info(i);
  return mapping_of(operands, node.output_info(), whole_number_code(node));
}

}  // namespace

OperationList::OperationList(Argument first, const TensorInfo& info) {
  add({op_load, operand(std::move(first), info), 0, 0, 1});
}

int OperationList::operand(Argument argument, const TensorInfo& info) {
  check_per_tensor(info);
  element_of(info.type);
  arguments_.push_back(std::move(argument));
  operands_.push_back(info);
  return static_cast<int>(operands_.size()) - 1;
}

Launch OperationList::launch(const TensorInfo& output, const Target& target) const {
  Chain chain{mapping_of(operands_, output, to_int(std::ssize(operations_)))};
  std::ranges::copy(operations_, chain.operations);
  std::vector arguments{Argument::output()};
  arguments.insert(arguments.end(), arguments_.begin(), arguments_.end());
  arguments.resize(1 + most_operands);
  const int64_t length = chain.mapping.loops.extents[chain.mapping.loops.rank - 1];
  const Grid grid{output.shape.elements() / length * ceil_div(length, 4), 1, 1};
  const bool emulates = needs_nearest_ && !target.device.traits().rounds_to_nearest;
  return target.launch({"chain", {}, {{"EMULATES_ROUNDING", emulates}}}, grid, chain,
                       std::move(arguments));
}

bool ElementwiseChain::suits(const NodeView& node) {
  if (node.as<op::Cast>())
    return is_float(node.input_info().type) || is_float(node.output_info().type);
  return (node.as<op::Unary>() || node.as<op::Binary>() || node.as<op::Clamp>() ||
          node.as<op::Quantize>() || node.as<op::Dequantize>() || node.as<op::Rescale>()) &&
         fits_floats(node.input_info());
}

ElementwiseChain::ElementwiseChain(const NodeView& first)
    : list_(Argument::input(0), first.input_info()), inputs_{first.input(0)} {
  append(first, 0);
}

bool ElementwiseChain::extend(const NodeView& next, const DeviceTraits& device) {
  constexpr size_t most_for_one_node = 5;
  const size_t operands = std::min<int>(most_operands, device.most_arguments - 1);
  const TensorView result = nodes_.back().output();
  // Only a store rounds and saturates as a cast does.
  const bool narrows = nodes_.back().as<op::Cast>() ? result.info().type != DataType::float32
                                                    : result.info().type == DataType::float16;
  if (narrows || !suits(next) || next.output_info().shape != result.info().shape ||
      inputs_.size() + next.input_count() - 1 > operands ||
      list_.size() + most_for_one_node > most_operations) {
    return false;
  }
  append(next, next.input(0) == result ? 0 : 1);
  return true;
}

void ElementwiseChain::append(const NodeView& node, size_t own) {
  const TensorInfo& input = node.input_info(own);
  const TensorInfo& output = node.output_info();
  check_per_tensor(output);
  element_of(output.type);
  if (input.quantization || !is_float(output.type)) list_.require_nearest();
  if (const auto* unary = node.as<op::Unary>()) {
    append_unary(node, *unary);
  } else if (const auto* binary = node.as<op::Binary>()) {
    append_binary(node, *binary, own);
  } else if (const auto* clamp = node.as<op::Clamp>()) {
    const auto [min, max] = limits_of(clamp->bounds, output.type);
    list_.add({op_clamp, immediate, 0, min, max});
  } else if (node.as<op::Dequantize>()) {
    list_.add({op_center_and_scale, immediate, 0, zero_of(input), input.quantization.scale()});
  } else if (const auto* quantize = node.as<op::Quantize>()) {
    check_rounding(node, quantize->rounding);
    list_.add({op_divide, immediate, 0, output.quantization.scale()});
    encode(output, {});
  } else if (const auto* rescale = node.as<op::Rescale>()) {
    check_rounding(node, rescale->rounding);
    list_.add({op_center_and_scale, immediate, 0, zero_of(input),
               multiplier_to(output.quantization, input.quantization.scale())});
    encode(output, rescale->bounds);
  }
  nodes_.push_back(node);
}

void ElementwiseChain::append_unary(const NodeView& node, const op::Unary& op) {
  check_supported(is_float(node.input_info().type), "has no quantised {}", node.name());
  if (op.kind == UnaryKind::negate) return list_.add({op_multiply, immediate, 0, -1});
  if (op.kind == UnaryKind::reciprocal) return list_.add({op_divide, immediate, 1, 1});
  const std::optional<Code> code = code_of(op.kind);
  check_supported(code.has_value(), "has no kernel for {}", node.name());
  list_.add({*code, immediate, 0, op.alpha, op.beta});
}

void ElementwiseChain::append_binary(const NodeView& node, const op::Binary& op, size_t own) {
  const TensorInfo& x = node.input_info(own);
  const TensorInfo& y = node.input_info(1 - own);
  const TensorInfo& output = node.output_info();
  const std::optional<Code> code = code_of(op.kind);
  check_supported(code && *code < op_and, "has no kernel for {}", node.name());
  Operation operation{*code, list_.operand(Argument::input(inputs_.size()), y),
                      static_cast<int>(own), 0, 1};
  inputs_.push_back(node.input(1 - own));
  if (!x.quantization || *code > op_multiply) {
    check_supported(!x.quantization || !needs_floats(*code), "has no quantised {}", node.name());
    list_.add(operation);
    const auto [min, max] = limits_of(op.bounds, output.type);
    if (std::isfinite(min) || std::isfinite(max)) list_.add({op_clamp, immediate, 0, min, max});
    return;
  }
  check_rounding(node, op.rounding);
  const bool multiplies = operation.code == op_multiply;
  const auto factor = [&](const TensorInfo& info) {
    return multiplies ? 1 : multiplier_to(output.quantization, info.quantization.scale());
  };
  list_.add({op_center_and_scale, immediate, 0, zero_of(x), factor(x)});
  operation.a = zero_of(y);
  operation.b = factor(y);
  list_.add(operation);
  if (multiplies) {
    const double unit = double{x.quantization.scale()} * y.quantization.scale();
    list_.add({op_multiply, immediate, 0, multiplier_to(output.quantization, unit)});
  }
  encode(output, op.bounds);
}

void ElementwiseChain::encode(const TensorInfo& output, const Bounds& bounds) {
  check_supported(fits_floats(output), "has no kernel for quantised {}", to_string(output.type));
  const auto [min, max] = limits_of(bounds, output.type);
  list_.add({op_encode, immediate, 0, zero_of(output)});
  list_.add({op_clamp, immediate, 0, min, max});
}

Recipe ElementwiseChain::recipe(const Target& target) const {
  const TensorInfo& output = nodes_.back().output_info();
  Recipe recipe{{.kernel = "chain"}, {list_.launch(output, target)}};
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (inputs_[i].info().shape == output.shape) recipe.traits.in_place.push_back(i);
  }
  return recipe;
}

void check_elementwise(const NodeView& node) {
  if (ElementwiseChain::suits(node)) {
    const ElementwiseChain trial(node);
  } else {
    whole_number_mapping(node);
  }
}

Recipe make_elementwise(const NodeView& node, const Target& target) {
  if (ElementwiseChain::suits(node)) return ElementwiseChain(node).recipe(target);
  const auto input = [&](size_t i) {
    return i < node.input_count() ? Argument::input(i) : Argument{};
  };
  return {{.kernel = "whole numbers"},
          {target.launch({"whole_numbers"}, {node.output_info().shape.elements(), 1, 1},
                         whole_number_mapping(node),
                         {input(0), input(1), input(2), Argument::output()})}};
}

}  // namespace ulna::gpu
