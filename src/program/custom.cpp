#include "program/custom.hpp"

#include "base/fail.hpp"

namespace ulna {
namespace {

struct CustomNode {
  std::string name;
  CustomOperator code;
  CustomAttributes attributes;
};

void lower_custom(const std::shared_ptr<const CustomNode>& custom, TracedNode& node) {
  check_argument(!node.is_guess(), "a custom operator is described only for real shapes");
  Builder& builder = node.builder();
  ValueIds inputs;
  std::vector<TensorInfo> infos;
  for (int i = 0; i < node.input_count(); ++i) {
    inputs.push_back(node.has_input(i) ? node.input(i) : builder.constant(Tensor()));
    infos.push_back(builder.info(inputs.back()));
  }
  std::vector<TensorInfo> results = custom->code.describe(infos, custom->attributes);
  check_argument(std::ssize(results) == node.output_count(),
                 "the custom operator describes {} outputs, but the node has {}", results.size(),
                 node.output_count());

  auto run =
      std::make_shared<const op::Custom::Function>([custom](const Context&, auto in, auto out) {
        custom->code.run(in, out, custom->attributes);
      });
  const ValueIds outputs = builder.add_all(
      op::Custom{custom->name, std::move(results), std::move(run)}, std::move(inputs));
  for (int i = 0; i < node.output_count(); ++i) node.set_output(i, outputs[i]);
}

}  // namespace

LowerNode custom_lowering(std::string name, CustomOperator custom, CustomAttributes attributes) {
  check_argument(custom.describe && custom.run,
                 "custom operator {:?} needs both a `describe` and a `run` function", name);
  auto shared = std::make_shared<const CustomNode>(
      CustomNode{std::move(name), std::move(custom), std::move(attributes)});
  return [shared = std::move(shared)](TracedNode& node) { lower_custom(shared, node); };
}

}  // namespace ulna
