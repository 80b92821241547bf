#include "operators/chain.hpp"

#include <algorithm>
#include <map>

#include <ulna/backend/formulas.hpp>

namespace ulna::opencl {
namespace {

constexpr int immediate = -1;

Code code_among(const std::map<std::string, Code>& codes, const NodeView& node) {
  const auto found = codes.find(node.word("kind"));
  check_supported(found != codes.end(), "has no kernel for {}", node.name());
  return found->second;
}

float zero_of(const TensorInfo& info) {
  return static_cast<float>(info.quantization.zero_point());
}

Limits range_of(DataType type) {
  return {static_cast<float>(lowest_value(type)), static_cast<float>(highest_value(type))};
}

/// Whether a float holds each of its stored values.
bool fits_floats(const TensorInfo& info) {
  return is_float(info.type) || (info.quantization && size_of(info.type) <= 2);
}

}  // namespace

int Chain::operand(Argument argument, const TensorInfo& info) {
  check_supported(!info.quantization.per_channel(),
                  "has no kernel for a scale for each channel here");
  element_of(info.type);
  arguments_.push_back(std::move(argument));
  operands_.push_back(info);
  return static_cast<int>(operands_.size()) - 1;
}

Launch Chain::launch(const TensorInfo& output, const Target& target) const {
  Mapping mapping{.output_type = element_of(output.type),
                  .work = static_cast<int>(operations_.size())};
  std::vector<Walk> walks;
  for (const TensorInfo& operand : operands_) {
    mapping.types[walks.size()] = element_of(operand.type);
    walks.push_back(Walk::broadcast(operand.shape, output.shape));
  }
  mapping.loops = loops_over(output.shape, walks);

  std::vector arguments{target.parameters(mapping), target.table(operations_)};
  arguments.insert(arguments.end(), arguments_.begin(), arguments_.end());
  arguments.resize(2 + most_operands);
  arguments.push_back(Argument::output());
  const int64_t length = mapping.loops.extents[mapping.loops.rank - 1];
  return {target.kernel({"chain"}),
          {output.shape.elements() / length * ceil_div(length, 4), 1, 1},
          arguments};
}

bool NodeChain::suits(const NodeView& node) {
  const std::string_view kind = node.kind();
  if (kind == "cast")
    return is_float(node.input(0).info().type) || is_float(node.output().info().type);
  return (kind == "unary" || kind == "binary" || kind == "clamp" || kind == "quantize" ||
          kind == "dequantize" || kind == "rescale") &&
         fits_floats(node.input(0).info());
}

NodeChain::NodeChain(const NodeView& first) : inputs_{first.input(0)} {
  chain_.add({op_load, chain_.operand(Argument::input(0), first.input(0).info()), 0, 0, 1});
  append(first, 0);
}

bool NodeChain::extend(const NodeView& next) {
  const TensorView result = nodes_.back().output();
  // Only a store rounds and saturates as a cast does.
  const bool narrows = nodes_.back().kind() == "cast" ? result.info().type != DataType::float32
                                                      : result.info().type == DataType::float16;
  if (narrows || !suits(next) || next.output().info().shape != result.info().shape ||
      inputs_.size() + next.input_count() - 1 > most_operands) {
    return false;
  }
  append(next, next.input(0) == result ? 0 : 1);
  return true;
}

void NodeChain::append(const NodeView& node, size_t own) {
  const TensorInfo& input = node.input(own).info();
  const TensorInfo& output = node.output().info();
  check_supported(!output.quantization.per_channel(),
                  "has no kernel for a scale for each channel here");
  element_of(output.type);
  const std::string_view kind = node.kind();
  if (kind == "unary") {
    append_unary(node);
  } else if (kind == "binary") {
    append_binary(node, own);
  } else if (kind == "clamp") {
    const auto [min, max] = limits_of(node);
    chain_.add({op_clamp, immediate, 0, min, max});
  } else if (kind == "dequantize") {
    chain_.add({op_center_and_scale, immediate, 0, zero_of(input), input.quantization.scale()});
  } else if (kind == "quantize") {
    check_rounding(node);
    chain_.add({op_divide, immediate, 0, output.quantization.scale()});
    encode(output, range_of(output.type));
  } else if (kind == "rescale") {
    check_rounding(node);
    chain_.add({op_center_and_scale, immediate, 0, zero_of(input),
                multiplier_to(output.quantization, input.quantization.scale())});
    encode(output, limits_of(node));
  }
  nodes_.push_back(node);
}

void NodeChain::append_unary(const NodeView& node) {
  static const std::map<std::string, Code> codes{{"abs", op_abs},
                                                 {"sign", op_sign},
                                                 {"ceil", op_ceil},
                                                 {"floor", op_floor},
                                                 {"round", op_round},
                                                 {"sqrt", op_sqrt},
                                                 {"rsqrt", op_rsqrt},
                                                 {"exp", op_exp},
                                                 {"log", op_log},
                                                 {"erf", op_erf},
                                                 {"sin", op_sin},
                                                 {"cos", op_cos},
                                                 {"tanh", op_tanh},
                                                 {"sigmoid", op_sigmoid},
                                                 {"softplus", op_softplus},
                                                 {"gelu", op_gelu},
                                                 {"gelu_tanh", op_gelu_tanh},
                                                 {"swish", op_swish},
                                                 {"hard_swish", op_hard_swish},
                                                 {"hard_sigmoid", op_hard_sigmoid},
                                                 {"leaky_relu", op_prelu},
                                                 {"elu", op_elu}};
  check_supported(is_float(node.input(0).info().type), "has no quantised {}", node.name());
  if (node.word("kind") == "negate") return chain_.add({op_multiply, immediate, 0, -1});
  if (node.word("kind") == "reciprocal") return chain_.add({op_divide, immediate, 1, 1});
  chain_.add({code_among(codes, node), immediate, 0, static_cast<float>(node.real("alpha")),
              static_cast<float>(node.real("beta"))});
}

void NodeChain::append_binary(const NodeView& node, size_t own) {
  static const std::map<std::string, Code> codes{
      {"add", op_add},           {"subtract", op_subtract},
      {"multiply", op_multiply}, {"divide", op_divide},
      {"power", op_power},       {"minimum", op_minimum},
      {"maximum", op_maximum},   {"prelu", op_prelu},
      {"equal", op_equal},       {"not_equal", op_not_equal},
      {"less", op_less},         {"less_equal", op_less_equal}};
  const TensorInfo& x = node.input(own).info();
  const TensorInfo& y = node.input(1 - own).info();
  const TensorInfo& output = node.output().info();
  Operation operation{code_among(codes, node), chain_.operand(Argument::input(inputs_.size()), y),
                      static_cast<int>(own), 0, 1};
  inputs_.push_back(node.input(1 - own));
  const auto [min, max] = limits_of(node);
  if (!x.quantization || operation.code > op_multiply) {
    const bool computes =
        operation.code == op_divide || operation.code == op_power || operation.code == op_prelu;
    check_supported(!x.quantization || !computes, "has no quantised {}", node.name());
    chain_.add(operation);
    if (std::isfinite(min) || std::isfinite(max)) chain_.add({op_clamp, immediate, 0, min, max});
    return;
  }
  check_rounding(node);
  const bool multiplies = operation.code == op_multiply;
  const auto factor = [&](const TensorInfo& info) {
    return multiplies ? 1 : multiplier_to(output.quantization, info.quantization.scale());
  };
  chain_.add({op_center_and_scale, immediate, 0, zero_of(x), factor(x)});
  operation.a = zero_of(y);
  operation.b = factor(y);
  chain_.add(operation);
  if (multiplies) {
    const double unit = double{x.quantization.scale()} * y.quantization.scale();
    chain_.add({op_multiply, immediate, 0, multiplier_to(output.quantization, unit)});
  }
  encode(output, {min, max});
}

void NodeChain::encode(const TensorInfo& output, Limits limits) {
  check_supported(fits_floats(output), "has no kernel for quantised {}", output.type);
  chain_.add({op_encode, immediate, 0, zero_of(output)});
  chain_.add({op_clamp, immediate, 0, limits.min, limits.max});
}

Recipe NodeChain::recipe(const Target& target) const {
  const TensorInfo& output = nodes_.back().output().info();
  Recipe recipe{{.kernel = "chain"}, {chain_.launch(output, target)}};
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (inputs_[i].info().shape == output.shape) recipe.traits.in_place.push_back(i);
  }
  return recipe;
}

}  // namespace ulna::opencl
