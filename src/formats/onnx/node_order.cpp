#include "formats/onnx/node_order.hpp"

#include <unordered_set>

#include "base/hash_map.hpp"

namespace ulna::onnx {
namespace {

using Names = decltype(NodeProto::inputs);

Names names_read_by(const NodeProto& node);

/// Adds the names that `graph` takes from the scopes around it.
void add_captures(const GraphProto& graph, Names& captures) {
  std::unordered_set<std::string_view> local;
  for (const ValueInfoProto& input : graph.inputs) local.insert(input.name);
  for (const TensorProto& tensor : graph.initializers) local.insert(tensor.name);
  for (const NodeProto& node : graph.nodes) local.insert(node.outputs.begin(), node.outputs.end());

  const auto note = [&](std::string_view name) {
    if (local.insert(name).second) captures.push_back(name);
  };
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : names_read_by(node)) note(name);
  }
  for (const ValueInfoProto& output : graph.outputs) note(output.name);
}

Names names_read_by(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) add_captures(*attribute.graph, names);
  }
  return names;
}

}  // namespace

std::vector<const NodeProto*> in_running_order(std::span<const NodeProto> nodes) {
  HashMap<std::string_view, size_t> producers;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string_view name : nodes[index].outputs) {
      if (!name.empty()) producers.try_emplace(name, index);
    }
  }

  struct Visit {
    const NodeProto* node;
    Names unchecked;
  };
  std::vector<Visit> stack;
  std::vector<bool> seen(nodes.size());
  const auto visit = [&](size_t index) {
    if (!seen[index]) stack.push_back({&nodes[index], names_read_by(nodes[index])});
    seen[index] = true;
  };

  std::vector<const NodeProto*> order;
  for (size_t root = 0; root < nodes.size(); ++root) {
    for (visit(root); !stack.empty();) {
      Visit& top = stack.back();
      if (top.unchecked.empty()) {
        order.push_back(top.node);
        stack.pop_back();
        continue;
      }
      const auto found = producers.find(top.unchecked.back());
      top.unchecked.pop_back();
      if (found != producers.end()) visit(found->second);
    }
  }
  return order;
}

}  // namespace ulna::onnx
