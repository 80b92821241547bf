#include "graph/graph.hpp"

#include "base/text.hpp"

namespace ulna {
namespace {

/// A value is described where it is computed. A constant is described wherever it is read.
std::string list_values(const Graph& graph, const ValueIds& ids, bool computed) {
  std::vector<std::string> items;
  items.reserve(ids.size());
  for (const ValueId id : ids) {
    const std::string name = text("{}{}", graph.is_constant(id) ? '#' : '%', index_of(id));
    items.push_back(computed || graph.is_constant(id) ? text("{}: {}", name, graph.info(id))
                                                      : name);
  }
  return join(items);
}

}  // namespace

Tensor Value::tensor(const Context& context) const {
  Buffer buffer = constant.get(context);
  return Tensor::borrow(info, buffer.bytes, std::move(buffer.owner));
}

std::string to_string(const Graph& graph) {
  std::string lines = text("inputs {}\n", list_values(graph, graph.inputs, true));
  for (const Node& node : graph.nodes) {
    lines += text("{} = {}({})\n", list_values(graph, node.outputs, true), node.op.title(),
                  list_values(graph, node.inputs, false));
  }
  return lines + text("outputs {}\n", list_values(graph, graph.outputs, false));
}

std::string origin_of(const Graph& graph, const Node& node) {
  if (!graph.names || node.sources.empty()) return node.op.title();
  return to_string(graph.names->nodes[node.sources.front()]);
}

std::vector<SourceNode> sources_of(const Graph& graph, const Node& node) {
  std::vector<SourceNode> sources;
  for (const int32_t source : node.sources) {
    if (graph.names) sources.push_back(graph.names->nodes[source]);
  }
  return sources;
}

std::string name_of(const Graph& graph, ValueId id) {
  const int32_t source = graph[id].source;
  const bool is_named = source >= 0 && graph.names && !graph.names->tensors[source].empty();
  return is_named ? graph.names->tensors[source] : text("%{}", index_of(id));
}

std::string to_string(const SourceNode& node) {
  return node.name.empty() ? node.op : text("{} {}", node.op, quote(node.name));
}

}  // namespace ulna
