#include <algorithm>

#include "graph/magnitudes.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

/// Whether `id` is the constant row 0, 1, 2 and so on.
bool counts_up(const Editor& editor, ValueId id) {
  if (!editor.is_constant(id) || editor.shape(id).elements() != editor.shape(id).back())
    return false;
  int64_t expected = 0;
  return std::ranges::all_of(editor.read_integers(id), [&](int64_t x) { return x == expected++; });
}

/// The `indices` of `cast(indices == [0, 1, 2...])`, which end in an axis of extent 1.
std::optional<ValueId> match_one_hot(const Editor& editor, ValueId id) {
  const auto cast = match<op::Cast>(editor, id);
  if (!cast) return {};
  const auto equal = match_binary(editor, cast[0], BinaryKind::equal);
  if (!equal) return {};
  const auto [chosen, classes] = constant_last(editor, equal.node());
  const ValueInfo& indices = editor.info(chosen);
  if (indices.type != DataType::int32 && indices.type != DataType::int64) return {};
  if (indices.shape.back() != 1 || !counts_up(editor, classes)) return {};
  return chosen;
}

}  // namespace

Replacement one_hot_to_gather(Editor& editor, const Node& node) {
  const auto* matmul = node.as<op::MatMul>();
  if (!matmul || editor.type(node.inputs[0]) != DataType::float32) return {};
  const auto weights = std::span(node.inputs).subspan(1);
  const auto is_constant = [&](ValueId id) { return editor.is_constant(id); };
  if (editor.rank(weights[0]) != 2 || !std::ranges::all_of(weights, is_constant)) return {};
  const std::optional<ValueId> indices = match_one_hot(editor, node.inputs[0]);
  // The product multiplies every other row by 0, which gives NaN unless that row is finite.
  if (!indices || !is_finite_constant(editor.context(), editor[weights[0]])) return {};

  // An index out of range matches nothing, so it reads an added last row of zeros, from either end.
  ValueId table = matmul->transposed_b ? editor.transpose(weights[0], {1, 0}) : weights[0];
  const auto rows = static_cast<double>(editor.shape(table)[0]);
  table = editor.add(op::Pad{{0, 0}, {1, 0}}, {table, editor.scalar_like(table, 0)});
  if (weights.size() > 1) table = editor.binary(BinaryKind::add, table, weights[1]);
  table = editor.clamp(table, matmul->bounds);
  const ValueId flat = editor.reshape(*indices, {editor.shape(*indices).elements()});
  const ValueId gathered = editor.add(op::Gather{}, {table, editor.clamp(flat, {-1, rows})});
  return editor.reshape(gathered, editor.shape(node.outputs[0]));
}

}  // namespace ulna::passes
