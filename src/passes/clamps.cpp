#include <algorithm>

#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

/// Whether back ends' kernels for this node end in a clamp.
bool takes_bounds(const Node& node) {
  if (const auto* binary = node.as<op::Binary>()) return binary->kind <= BinaryKind::divide;
  if (node.is<op::Pool>()) return node.op.sample().as<op::Pool>()->kind != PoolKind::arg_maximum;
  return node.op.bounds() != nullptr;
}

}  // namespace

Replacement fuse_clamp(Editor& editor, const Node& node) {
  const auto* clamp = node.as<op::Clamp>();
  if (!clamp) return {};
  const Node* before = sole_producer(editor, node.inputs[0]);
  if (!before || !takes_bounds(*before)) return {};
  const auto [min, max] = *before->op.bounds();
  const Bounds both{std::clamp(min, clamp->bounds.min, clamp->bounds.max),
                    std::clamp(max, clamp->bounds.min, clamp->bounds.max)};
  return editor.add(before->op.with(both), before->inputs, editor.encoding(node.outputs[0]));
}

}  // namespace ulna::passes
