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

/// Whether `id` is int32 sums as floats, times their scales.
bool is_scaled_sums(const Editor& editor, ValueId id) {
  const auto scaled = match_binary(editor, id, BinaryKind::multiply);
  return scaled && std::ranges::any_of(scaled.node().inputs, [&](ValueId factor) {
           const auto cast = match_sole<op::Cast>(editor, factor);
           return cast && editor.type(cast[0]) == DataType::int32;
         });
}

/// Such arithmetic joins a dynamically quantised product's epilogue only while it has no bounds.
bool finishes_sums(const Editor& editor, ValueId id) {
  const auto sum = match_binary(editor, id, BinaryKind::add);
  return sum ? is_scaled_sums(editor, sum[0]) || is_scaled_sums(editor, sum[1])
             : is_scaled_sums(editor, id);
}

}  // namespace

Replacement fuse_clamp(Editor& editor, const Node& node) {
  const auto* clamp = node.as<op::Clamp>();
  if (!clamp) return {};
  const Node* before = sole_producer(editor, node.inputs[0]);
  if (!before || !takes_bounds(*before) || finishes_sums(editor, node.inputs[0])) return {};
  const auto [min, max] = *before->op.bounds();
  const Bounds both{std::clamp(min, clamp->bounds.min, clamp->bounds.max),
                    std::clamp(max, clamp->bounds.min, clamp->bounds.max)};
  return editor.add(before->op.with(both), before->inputs, editor.encoding(node.outputs[0]));
}

}  // namespace ulna::passes
