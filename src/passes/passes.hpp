#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace ulna {

struct PassOptions {
  /// Keep the rounding rules that the importer named.
  bool exact = false;
  /// Whether the back end that will run matrix products takes their weights in blocks.
  bool takes_blocks = false;
  /// Whether it also has `op::OverlapAdd`.
  bool takes_overlap_add = false;
  /// Whether it also has `op::ScatterSlices`.
  bool takes_scatters = false;
  /// Whether none of the back ends has a node's operator. If this is empty, they have them all.
  std::function<bool(const Node&)> is_unknown{};
};

/// Simplifies a graph in ways that suit every back end. Inputs and outputs keep their order and
/// their descriptions. No node of the result is dead, or has only constant inputs.
Graph simplify(const Context& context, Graph graph, const PassOptions& options);

}  // namespace ulna
