#pragma once

#include <utility>
#include <vector>

#include <ulna/backend/graph_view.hpp>

#include "graph/graph.hpp"

// Between the views that back ends see and the graph behind them. No back end includes this.

namespace ulna {

struct ViewAccess {
  template <class View>
  static const Graph& graph(const View& view) {
    return *view.graph_;
  }
  template <class View>
  static View make(const Context& context, const Graph& graph, size_t id) {
    return {context, graph, static_cast<int32_t>(id)};
  }
  static SubgraphView subgraph(std::vector<NodeView> nodes, std::span<const int> use_counts) {
    SubgraphView view;
    view.nodes_ = std::move(nodes);
    view.use_counts_ = use_counts;
    return view;
  }
};

inline const Node& node_of(const NodeView& view) {
  return ViewAccess::graph(view).node(view.id());
}

inline ValueId value_of(const TensorView& view) {
  return ValueId{view.id()};
}

// The context and the graph must outlive the view.

inline TensorView tensor_view(const Context& context, const Graph& graph, ValueId value) {
  return ViewAccess::make<TensorView>(context, graph, index_of(value));
}

inline NodeView node_view(const Context& context, const Graph& graph, size_t index) {
  return ViewAccess::make<NodeView>(context, graph, index);
}

}  // namespace ulna
