#include "program/custom.hpp"

#include "base/fail.hpp"

namespace ulna {
namespace {

struct CustomCall {
  std::string name;
  CustomOperator custom;
  CustomAttributes attributes;
};

void lower_call(const std::shared_ptr<const CustomCall>& call, Lowering& node) {
  Builder& builder = node.builder();
  ValueIds inputs;
  std::vector<TensorInfo> infos;
  for (int i = 0; i < node.input_count(); ++i) {
    inputs.push_back(node.has_input(i) ? node.input(i) : builder.constant(Tensor()));
    infos.push_back(builder.info(inputs.back()));
  }
  std::vector<TensorInfo> results = call->custom.describe(infos, call->attributes);
  check_argument(std::ssize(results) == node.output_count(),
                 "the custom operator describes {} outputs, but the node has {}", results.size(),
                 node.output_count());

  const ValueIds outputs = builder.on_host(
      call->name, std::move(inputs), std::move(results),
      [call](const Context&, auto in, auto out) { call->custom.run(in, out, call->attributes); });
  for (int i = 0; i < node.output_count(); ++i) node.set_output(i, outputs[i]);
}

}  // namespace

LowerNode custom_lowering(std::string name, CustomOperator custom, CustomAttributes attributes) {
  check_argument(custom.describe && custom.run,
                 "custom operator {} needs both a `describe` and a `run` function", quote(name));
  auto call = std::make_shared<const CustomCall>(
      CustomCall{std::move(name), std::move(custom), std::move(attributes)});
  return [call = std::move(call)](Lowering& node) { lower_call(call, node); };
}

}  // namespace ulna
