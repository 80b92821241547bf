#include <optional>

#include "ops/shapes.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

/// Where each axis of `coarse` starts among those of `fine`, if `fine` only splits them.
std::optional<Shape> starts_within(const Extents& coarse, const Extents& fine) {
  Shape starts;
  int next = 0;
  for (const Extent extent : coarse) {
    starts.push_back(next);
    Extent product = 1;
    // By the samples, so that only what must hold becomes a guard.
    while (next < fine.rank() && product.sample() < extent.sample()) product *= fine[next++];
    if (product.sample() != extent.sample() || product != extent) return {};
  }
  if (starts.rank() == 0) return {};
  return starts;
}

/// The fine axes, with their groups in `order`.
Shape fine_order(const Shape& order, const Shape& starts, int fine_rank) {
  Shape axes;
  for (const int64_t group : order) {
    const int after = static_cast<int>(group) + 1;
    const int64_t end = after < starts.rank() ? starts[after] : fine_rank;
    for (int64_t axis = starts[after - 1]; axis < end; ++axis) axes.push_back(axis);
  }
  return axes;
}

/// The order that is `first` and then `second`.
Shape in_turn(const Shape& first, Shape second) {
  for (int64_t& axis : second) axis = first[static_cast<int>(axis)];
  return second;
}

}  // namespace

Replacement merge_transpositions_across_reshape(Editor& editor, const Node& node) {
  const auto reshape =
      node.is<op::View>() ? match_sole<op::Reshape>(editor, node.inputs[0]) : Match<op::Reshape>();
  if (!reshape || editor.uses(reshape[0]) != 1) return {};
  const auto first = match_transposition(editor, reshape[0]);
  const auto second = match_transposition(editor, node.outputs[0]);
  if (!first || !second || editor.encoding(first[0]) != editor.encoding(node.outputs[0]) ||
      editor.info(first[0]).quantization.per_channel()) {
    return {};
  }
  const Extents before = editor.shape(reshape[0]);
  const Extents after = editor.shape(node.inputs[0]);
  if (const std::optional<Shape> starts = starts_within(after, before)) {
    const Shape order = in_turn(first->axes, fine_order(second->axes, *starts, before.rank()));
    return editor.reshape(editor.transpose(first[0], order), editor.shape(node.outputs[0]));
  }
  const std::optional<Shape> starts = starts_within(before, after);
  if (!starts) return {};
  const Shape undoing = fine_order(inverse_of(first->axes), *starts, after.rank());
  const ValueId split = editor.reshape(first[0], transposition(after, undoing).shape);
  return editor.transpose(split, in_turn(inverse_of(undoing), second->axes));
}

}  // namespace ulna::passes
