#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "runtime/runtime.hpp"

namespace ulna {

/// Where a node runs, and why no earlier.
struct Assignment {
  struct Refusal {
    int backend;
    std::string reason;

    bool operator==(const Refusal&) const = default;
  };

  /// An index into `Runtime::backends`.
  int backend = none;
  std::vector<Refusal> refusals{};
};

/// A graph as the back ends rewrote it.
struct Partition {
  Graph graph;
  /// One for each node.
  std::vector<Assignment> assignments;
};

/// Those of a node, or of all that it has replaced.
int64_t multiply_adds(const Graph& graph, const Node& node);

/// Offers each back end in turn the nodes that are left. Throws `unsupported`, listing those that
/// none takes.
Partition partition(const Context& context, Graph graph, const Runtime& runtime);

/// Replaces the nodes of each substitution by one, and keeps the order of the nodes as far as it
/// can. The substitutions must be disjoint. Throws `backend` if one lacks an operand that it needs,
/// or if they make a cycle.
void substitute(std::span<Substitution> substitutions, Partition& partition);

}  // namespace ulna
