#include <algorithm>

#include "base/data_type.hpp"
#include "ops/shapes.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

bool limits_nothing(const Bounds& bounds, DataType type) {
  return bounds.min <= lowest_value(type) && bounds.max >= highest_value(type);
}

bool samples_in_place(const Sampling& sampling, ResizeKind kind) {
  const int64_t slack = kind == ResizeKind::nearest ? sampling.denominator : 1;
  return sampling.step == sampling.denominator && sampling.offset >= 0 && sampling.offset < slack;
}

/// Whether the node gives its first input back, if its result is described as that is.
bool changes_nothing(const Node& node, const ValueInfo& info) {
  if (const Match<op::View> view{&node}) return keeps_order(*view, info.shape);
  if (const auto* clamp = node.as<op::Clamp>()) return limits_nothing(clamp->bounds, info.type);
  if (const auto* rescale = node.as<op::Rescale>()) {
    return limits_nothing(rescale->bounds, info.type);
  }
  if (const auto* resize = node.op.moves() ? nullptr : node.as<op::Resize>()) {
    return resize->rounding == Rounding::nearest_even &&
           samples_in_place(resize->rows, resize->kind) &&
           samples_in_place(resize->columns, resize->kind);
  }
  return node.is<op::Reshape>() || node.as<op::Cast>() || node.is<op::Pad>() ||
         (node.as<op::Reduce>() && !info.quantization);
}

Replacement drop_identity(Editor& editor, BinaryKind kind, ValueId result) {
  const bool scales =
      kind == BinaryKind::multiply || kind == BinaryKind::divide || kind == BinaryKind::power;
  // Adding a float zero turns -0 into 0.
  const bool shifts =
      (kind == BinaryKind::add || kind == BinaryKind::subtract) && is_integer(editor.type(result));
  if (!scales && !shifts) return {};
  const std::optional<WithScalar> operands = match_with_scalar(editor, result, kind);
  if (!operands || operands->scalar != (scales ? 1 : 0)) return {};
  return operands->value;
}

/// The value that `id` is a broadcast copy of.
std::optional<ValueId> match_broadcast(const Editor& editor, ValueId id) {
  const auto view = match<op::View>(editor, id);
  if (!view || !std::ranges::is_sorted(view->axes)) return {};
  const Extents& input = editor.shape(view[0]);
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool whole = view->shape[axis] == input[axis] && view->steps[axis] == 1;
    if (!whole && input[axis] != 1) return {};
  }
  return view[0];
}

Replacement drop_broadcast(Editor& editor, const Node& node) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const std::optional<ValueId> original = match_broadcast(editor, node.inputs[i]);
    if (!original) continue;
    ValueIds inputs = node.inputs;
    inputs[i] = *original;
    Extents shape;
    for (const ValueId id : inputs) shape = broadcast_shapes(shape, editor.shape(id));
    if (shape == editor.shape(node.outputs[0])) return editor.repeat(node, std::move(inputs));
  }
  return {};
}

}  // namespace

Replacement drop_idle_node(Editor& editor, const Node& node) {
  if (!node.op.is_pure()) return {};
  const ValueId result = node.outputs[0];
  if (std::ranges::all_of(node.inputs, [&](ValueId id) { return editor.is_constant(id); })) {
    if (node.op.moves()) return {};
    return editor.replace_all(node, editor.add_all(node.op, node.inputs, editor.encoding(result)));
  }
  if (const auto* binary = node.as<op::Binary>())
    return drop_identity(editor, binary->kind, result);
  const ValueInfo& info = editor.info(result);
  if (changes_nothing(node, editor.info(node.inputs[0])) && editor.info(node.inputs[0]) == info)
    return node.inputs[0];
  return {};
}

Replacement drop_idle_operands(Editor& editor, const Node& node) {
  if (node.as<op::Binary>() || node.as<op::Select>()) return drop_broadcast(editor, node);
  const auto* concat = node.as<op::Concat>();
  if (!concat) return {};
  const auto is_empty = [&](ValueId id) { return editor.shape(id)[concat->axis] == 0; };
  if (node.inputs.size() > 1 && std::ranges::none_of(node.inputs, is_empty)) return {};
  ValueIds parts;
  std::ranges::remove_copy_if(node.inputs, std::back_inserter(parts), is_empty);
  return editor.concat(std::move(parts), concat->axis);
}

}  // namespace ulna::passes
