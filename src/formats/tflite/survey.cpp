#include "formats/tflite/survey.hpp"

#include "base/fail.hpp"
#include "formats/tflite/rules.hpp"

namespace ulna::tflite {
namespace {

/// The settings by which a node names the subgraphs that it calls. One that is left out names 0.
std::vector<std::string_view> callee_settings(const Operator& node) {
  if (node.custom) return {};
  if (node.name == "IF") return {"then", "otherwise"};
  if (node.name == "WHILE") return {"condition", "body"};
  if (node.name == "CALL_ONCE" || node.name == "STABLEHLO_COMPOSITE") return {"body"};
  return {};
}

void survey_node(const Operator& node, const LoadOptions& options, Refusals& refusals) {
  const Rule* rule = find_rule(node);
  const bool supplied = users_operator(node, options) != nullptr;
  if (rule == nullptr && !supplied) {
    refusals.add(node.custom ? text("custom operator {}", quote(node.name)) : node.name);
    return;
  }
  try {
    for (const Declarations* operands : {&node.inputs, &node.outputs}) {
      for (const Declaration* tensor : *operands) {
        if (tensor != nullptr) check_supported(tensor->refusal.empty(), "{}", tensor->refusal);
      }
    }
    if (!supplied) check_node(*rule, node);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) rethrow_in(node, error);
    refusals.add(node.name, error.what());
  }
}

void survey_interface(std::string_view role, const Declarations& tensors, Refusals& refusals) {
  for (const Declaration* tensor : tensors) {
    std::string reason = tensor->refusal;
    if (tensor->kind == Declaration::Kind::resource) reason = "resource tensors";
    if (!reason.empty()) refusals.add(text("{} {}", role, quote(tensor->name)), reason);
  }
}

}  // namespace

const Subgraph& subgraph_at(const Structure& structure, int64_t index) {
  check_model(index >= 0 && index < std::ssize(structure.subgraphs), "there is no subgraph {}",
              index);
  return structure.subgraphs[index];
}

const CustomOperator* users_operator(const Operator& node, const LoadOptions& options) {
  const auto found = options.custom_operators.find(node.name);
  return node.custom && found != options.custom_operators.end() ? &found->second : nullptr;
}

SourceNode source_of(const Operator& node) {
  const bool named = !node.outputs.empty() && node.outputs.front() != nullptr;
  return {node.name, named ? node.outputs.front()->name : std::string()};
}

void rethrow_in(const Operator& node, const Error& error) {
  rethrow_at(text("{} {}", node.name, quote(source_of(node).name)), error);
}

Refusals survey(const Structure& structure, int64_t entry, const LoadOptions& options,
                std::map<std::string, int>& counts) {
  Refusals refusals;
  survey_interface("input", subgraph_at(structure, entry).inputs, refusals);
  survey_interface("output", subgraph_at(structure, entry).outputs, refusals);
  std::vector<bool> seen(structure.subgraphs.size());
  for (std::vector pending{entry}; !pending.empty();) {
    const int64_t index = pending.back();
    pending.pop_back();
    const Subgraph& subgraph = subgraph_at(structure, index);
    if (seen[index]) continue;
    seen[index] = true;
    for (const Operator& node : subgraph.operators) {
      ++counts[node.name];
      survey_node(node, options, refusals);
      for (const std::string_view name : callee_settings(node))
        pending.push_back(node.settings.integer(name));
    }
  }
  return refusals;
}

}  // namespace ulna::tflite
