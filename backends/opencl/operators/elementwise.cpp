#include <cmath>
#include <map>

#include "operators/chain.hpp"
#include "operators/operators.hpp"

namespace ulna::opencl {
namespace {

Code whole_number_code(const NodeView& node) {
  static const std::map<std::string, Code> codes{{"add", op_add},
                                                 {"subtract", op_subtract},
                                                 {"multiply", op_multiply},
                                                 {"minimum", op_minimum},
                                                 {"maximum", op_maximum},
                                                 {"equal", op_equal},
                                                 {"not_equal", op_not_equal},
                                                 {"less", op_less},
                                                 {"less_equal", op_less_equal},
                                                 {"bitwise_and", op_and},
                                                 {"bitwise_or", op_or},
                                                 {"bitwise_xor", op_xor}};
  if (node.kind() == "select") return op_select;
  if (node.kind() == "cast") return op_load;
  const bool is_plain = node.kind() == "binary" && !node.input(0).info().quantization &&
                        node.real("min") == -HUGE_VAL && node.real("max") == HUGE_VAL;
  check_supported(is_plain && codes.contains(node.word("kind")), "has no {} of {}", node.name(),
                  node.input(0).info().type);
  return codes.at(node.word("kind"));
}

Mapping mapping_of(const NodeView& node) {
  const TensorInfo& output = node.output().info();
  Mapping mapping{.output_type = element_of(output.type), .work = whole_number_code(node)};
  std::vector<Walk> walks;
  for (size_t i = 0; i < node.input_count(); ++i) {
    mapping.types[i] = element_of(node.input(i).info().type);
    walks.push_back(Walk::broadcast(node.input(i).info().shape, output.shape));
  }
  mapping.loops = loops_over(output.shape, walks);
  return mapping;
}

}  // namespace

void check_elementwise(const NodeView& node) {
  if (NodeChain::suits(node)) {
    const NodeChain trial(node);
  } else {
    mapping_of(node);
  }
}

Recipe make_elementwise(const NodeView& node, const Target& target) {
  if (NodeChain::suits(node)) return NodeChain(node).recipe(target);
  const auto input = [&](size_t i) {
    return i < node.input_count() ? Argument::input(i) : Argument{};
  };
  const Launch launch{
      target.kernel({"whole_numbers"}),
      {node.output().info().shape.elements(), 1, 1},
      {target.parameters(mapping_of(node)), input(0), input(1), input(2), Argument::output()}};
  return {{.kernel = "whole numbers"}, {launch}};
}

}  // namespace ulna::opencl
