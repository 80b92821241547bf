#include <algorithm>

#include "ops/shapes.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

/// Longer lists of indices are not worth reading for each new shape.
constexpr int64_t max_sliced_indices = 16;

MovingView compose(const MovingView& inner, const MovingView& outer) {
  MovingView view = outer;
  for (int axis = 0; axis < view.shape.rank(); ++axis) {
    const auto middle = static_cast<int>(outer.axes[axis]);
    // A step that is never taken may be anything.
    const int64_t step = inner.shape[middle] > 1 ? inner.steps[middle] : 0;
    view.axes[axis] = inner.axes[middle];
    view.starts[axis] = inner.starts[middle] + outer.starts[axis] * step;
    view.steps[axis] = view.shape[axis] > 1 ? outer.steps[axis] * step : 1;
  }
  return view;
}

/// The first index and the step, if the indices are in range and a fixed step apart.
std::optional<std::pair<Extent, int64_t>> spacing_of(ExtentList indices, Extent extent) {
  for (Extent& index : indices) {
    if (index < -extent || index >= extent) return {};
    if (index < 0) index += extent;
  }
  const Extent step = indices.size() > 1 ? indices[1] - indices[0] : Extent(1);
  if (step.moves()) return {};
  const auto is_uneven = [&](Extent a, Extent b) { return b - a != step; };
  if (std::ranges::adjacent_find(indices, is_uneven) != indices.end()) return {};
  return std::pair<Extent, int64_t>{indices[0], step};
}

}  // namespace

Replacement merge_transpositions(Editor& editor, const Node& node) {
  if (!node.is<op::View>() || !match_transposition(editor, node.inputs[0])) return {};
  return match_transposition(editor, node.outputs[0]) ? merge_views(editor, node) : std::nullopt;
}

Replacement merge_views(Editor& editor, const Node& node) {
  const Match<op::View> outer{&node};
  if (!outer) return {};
  const auto inner = match<op::View>(editor, node.inputs[0]);
  if (!inner || editor.info(inner[0]).quantization.per_channel()) return {};
  const MovingView view = compose(*inner, *outer);
  const Extents& input = editor.shape(inner[0]);
  if (view.shape == input && keeps_order(view, input)) return inner[0];
  return editor.add(view, {inner[0]});
}

Replacement view_to_reshape(Editor& editor, const Node& node) {
  const Match<op::View> view{&node};
  if (!view || !keeps_order(*view, editor.shape(node.inputs[0]))) return {};
  return editor.reshape(node.inputs[0], view->shape);
}

Replacement gather_to_view(Editor& editor, const Node& node) {
  const auto* gather = node.as<op::Gather>();
  if (!gather || gather->batch_axes > 0 || !editor.is_constant(node.inputs[1])) return {};
  const int64_t count = editor.shape(node.inputs[1]).elements();
  if (count > max_sliced_indices) return {};
  const ValueId data = node.inputs[0];
  const auto spacing =
      spacing_of(editor.read_extents(node.inputs[1]), editor.shape(data)[gather->axis]);
  if (!spacing) return {};
  const ValueId slice = editor.slice(data, gather->axis, spacing->first, count, spacing->second);
  return editor.reshape(slice, editor.shape(node.outputs[0]));
}

}  // namespace ulna::passes
