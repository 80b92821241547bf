#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.hpp"
#include "graph/builder.hpp"

namespace ulna::passes {

/// What a rewrite gives: a value to use in place of the node's first output, or none.
using Replacement = std::optional<ValueId>;

/// Rewrites a graph in place, at a cost in proportion to what changes.
///
/// A rewrite looks back from one node at those that feed it, builds what should replace it with the
/// methods of `Builder`, and returns that. The editor does the rest. It removes the nodes that
/// nothing reads any more, and carries their origins over to the new ones.
///
/// Rewrites never meet a node whose results are all empty. One is in the graph only because its
/// other extents move, and its results look like inputs.
class Editor : public Builder {
 public:
  Editor(const Context& context, Graph graph);

  /// Offers `rewrite` every node in order, and the nodes that it adds as well, so it must not match
  /// its own result. A replacement has the same `TensorInfo` as what it replaces.
  void sweep(FunctionRef<Replacement(const Node&)> rewrite);
  /// For a rewrite whose node has several outputs: replaces them all.
  ValueId replace_all(const Node& node, std::span<const ValueId> replacements);

  /// How many operands and graph outputs read a value.
  int uses(ValueId id) const;
  /// The stored value of a constant with one element.
  std::optional<double> scalar_of(ValueId id);
  /// The nodes in order, for analysis between sweeps.
  std::vector<const Node*> nodes() const;
  /// Every id is below this.
  size_t value_count() const { return values_.size(); }

  /// The same operator as `node`, with the same encoding, on other inputs.
  ValueId repeat(const Node& node, ValueIds inputs) {
    return add(node.op, std::move(inputs), encoding(node.outputs[0]));
  }

  Graph finish() &&;

 private:
  struct Usage {
    int uses = 0;
    Replacement replacement{};
    std::optional<double> scalar{};
  };

  Replacement offer(FunctionRef<Replacement(const Node&)> rewrite, const Node& node) const;
  Usage& usage(ValueId id);
  ValueId current(ValueId id);
  bool is_live(const Node& node) const;
  bool is_empty(const Node& node) const;
  void change_uses(ValueId id, int change);
  void replace(ValueId old, ValueId replacement);
  void inherit_sources(const Node& replaced, size_t first_new);

  std::vector<Usage> usages_;
  /// The indices of the nodes in running order. It may still list dead ones.
  std::vector<int32_t> order_;
  ValueIds outputs_;
  /// The nodes that the latest replacement left dead.
  std::vector<const Node*> removed_;
  /// The work list of `change_uses`, kept to save allocating it.
  std::vector<std::pair<ValueId, int>> changes_;
};

}  // namespace ulna::passes
