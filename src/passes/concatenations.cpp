#include <algorithm>

#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

/// Keeps the rewrites of long concatenations from taking quadratic time.
constexpr size_t max_parts = 64;

}  // namespace

Replacement merge_concatenations(Editor& editor, const Node& node) {
  const auto* outer = node.as<op::Concat>();
  if (!outer) return {};
  ValueIds parts;
  for (const ValueId id : node.inputs) {
    const auto inner = match_sole<op::Concat>(editor, id);
    if (inner && inner->axis == outer->axis && inner.node().inputs.size() < max_parts) {
      parts.insert(parts.end(), inner.node().inputs.begin(), inner.node().inputs.end());
    } else {
      parts.push_back(id);
    }
  }
  if (parts == node.inputs) return {};
  return editor.concat(std::move(parts), outer->axis);
}

Replacement slice_one_part(Editor& editor, const Node& node) {
  const Match<op::View> view{&node};
  if (!view) return {};
  const auto concat = match<op::Concat>(editor, node.inputs[0]);
  if (!concat || concat.node().inputs.size() > max_parts) return {};
  const auto axis =
      static_cast<int>(std::ranges::find(view->axes, concat->axis) - view->axes.begin());
  MovingView part_view = *view;
  Extent& first = part_view.starts[axis];
  for (const ValueId part : concat.node().inputs) {
    const Extent extent = editor.shape(part)[concat->axis];
    if (first < extent) {
      const Extent last = first + (view->shape[axis] - 1) * view->steps[axis];
      return last >= 0 && last < extent ? Replacement(editor.add(part_view, {part})) : std::nullopt;
    }
    first -= extent;
  }
  return {};
}

}  // namespace ulna::passes
