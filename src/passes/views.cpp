#include <algorithm>

#include "ops/shapes.hpp"
#include "passes/match.hpp"
#include "passes/rules.hpp"

namespace ulna::passes {
namespace {

/// Longer lists of indices are not worth reading for each new shape.
constexpr int64_t max_sliced_indices = 16;
/// Keeps the rewrites of long concatenations from taking quadratic time.
constexpr size_t max_parts = 64;

op::View compose(const op::View& inner, const op::View& outer) {
  op::View view = outer;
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

/// The first index and the step, if the indices are in range and evenly spaced.
std::optional<std::pair<int64_t, int64_t>> spacing_of(std::vector<int64_t> indices,
                                                      int64_t extent) {
  for (int64_t& index : indices) {
    if (index < -extent || index >= extent) return {};
    if (index < 0) index += extent;
  }
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (std::ranges::adjacent_find(indices, is_uneven) != indices.end()) return {};
  return std::pair{indices[0], step};
}

bool is_product_for_one(const Editor& editor, ValueId id) {
  const Node* producer = sole_producer(editor, id);
  return producer && is_product(*producer);
}

/// Whether `node` could be fused into the producer of `id`, if it read that directly.
bool could_fuse(const Editor& editor, const Node& node, ValueId id) {
  if (match_sole<op::Binary>(editor, id)) return !node.as<op::Binary>();
  return is_product_for_one(editor, id);
}

/// The shape that an operand of a result of shape `from` takes, when that result is reshaped.
std::optional<Shape> reshaped_operand(const Shape& operand, const Shape& from, const Shape& to) {
  if (operand == from) return to;
  if (operand.elements() == 1) return Shape{};
  const bool is_row = operand.elements() == operand.back() && operand.back() == to.back();
  return is_row ? std::optional(Shape{to.back()}) : std::nullopt;
}

Replacement repeat_reshaped(Editor& editor, const Node& node, const Shape& shape) {
  const TensorInfo& result = editor.info(node.outputs[0]);
  ValueIds inputs;
  for (const ValueId id : node.inputs) {
    const std::optional<Shape> reshaped = reshaped_operand(editor.shape(id), result.shape, shape);
    // An operand that could already fuse keeps its place, or two would take turns for ever.
    if (!reshaped || is_product_for_one(editor, id)) return {};
    if (editor.info(id).quantization.per_channel()) return {};
    inputs.push_back(editor.reshape(id, *reshaped));
  }
  return editor.reshape(editor.repeat(node, std::move(inputs)), result.shape);
}

}  // namespace

Replacement merge_reshapes(Editor& editor, const Node& node) {
  if (!node.as<op::Reshape>()) return {};
  const auto inner = match<op::Reshape>(editor, node.inputs[0]);
  if (!inner) return {};
  if (editor.info(inner[0]) == editor.info(node.outputs[0])) return inner[0];
  return editor.repeat(node, {inner[0]});
}

Replacement merge_transpositions(Editor& editor, const Node& node) {
  if (!node.as<op::View>() || !match_transposition(editor, node.inputs[0])) return {};
  return match_transposition(editor, node.outputs[0]) ? merge_views(editor, node) : std::nullopt;
}

Replacement merge_views(Editor& editor, const Node& node) {
  const auto* outer = node.as<op::View>();
  if (!outer) return {};
  const auto inner = match<op::View>(editor, node.inputs[0]);
  if (!inner || editor.info(inner[0]).quantization.per_channel()) return {};
  const op::View view = compose(*inner, *outer);
  const Shape& input = editor.shape(inner[0]);
  if (view.shape == input && keeps_order(view, input)) return inner[0];
  return editor.add(view, {inner[0]});
}

Replacement view_to_reshape(Editor& editor, const Node& node) {
  const auto* view = node.as<op::View>();
  if (!view || !keeps_order(*view, editor.shape(node.inputs[0]))) return {};
  return editor.reshape(node.inputs[0], view->shape);
}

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
  const auto* view = node.as<op::View>();
  if (!view) return {};
  const auto concat = match<op::Concat>(editor, node.inputs[0]);
  if (!concat || concat.node().inputs.size() > max_parts) return {};
  const auto axis =
      static_cast<int>(std::ranges::find(view->axes, concat->axis) - view->axes.begin());
  op::View part_view = *view;
  int64_t& first = part_view.starts[axis];
  for (const ValueId part : concat.node().inputs) {
    const int64_t extent = editor.shape(part)[concat->axis];
    if (first < extent) {
      const int64_t last = first + (view->shape[axis] - 1) * view->steps[axis];
      return last >= 0 && last < extent ? Replacement(editor.add(part_view, {part})) : std::nullopt;
    }
    first -= extent;
  }
  return {};
}

Replacement gather_to_view(Editor& editor, const Node& node) {
  const auto* gather = node.as<op::Gather>();
  if (!gather || gather->batch_axes > 0 || !editor.is_constant(node.inputs[1])) return {};
  const int64_t count = editor.shape(node.inputs[1]).elements();
  if (count > max_sliced_indices) return {};
  const ValueId data = node.inputs[0];
  const auto spacing =
      spacing_of(editor.read_integers(node.inputs[1]), editor.shape(data)[gather->axis]);
  if (!spacing) return {};
  const ValueId slice = editor.slice(data, gather->axis, spacing->first, count, spacing->second);
  return editor.reshape(slice, editor.shape(node.outputs[0]));
}

Replacement sink_reshape(Editor& editor, const Node& node) {
  if (!node.as<op::Unary>() && !node.as<op::Clamp>() && !node.as<op::Binary>()) return {};
  for (const ValueId id : node.inputs) {
    const auto reshape = match_sole<op::Reshape>(editor, id);
    if (reshape && reshape->shape == editor.shape(node.outputs[0]) &&
        could_fuse(editor, node, reshape[0]) &&
        editor.encoding(reshape[0]) == editor.encoding(id)) {
      return repeat_reshaped(editor, node, editor.shape(reshape[0]));
    }
  }
  return {};
}

}  // namespace ulna::passes
