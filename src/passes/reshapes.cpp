
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

bool is_product_for_one(const Editor& editor, ValueId id) {
  const Node* producer = sole_producer(editor, id);
  return producer && is_product(*producer);
}

/// Whether `node` could be fused into the producer of `id`, if it read that directly.
bool could_fuse(const Editor& editor, const Node& node, ValueId id) {
  // Integer sums become floats on their way to being scaled.
  if (node.is<op::Cast>())
    return is_product_for_one(editor, id) && editor.type(id) == DataType::int32;
  if (const auto cast = match_sole<op::Cast>(editor, id))
    return editor.type(cast[0]) == DataType::int32 && is_product_for_one(editor, cast[0]);
  if (match_sole<op::Binary>(editor, id)) return !node.as<op::Binary>();
  return is_product_for_one(editor, id);
}

/// The shape that an operand of a result of shape `from` takes, when that result is reshaped.
std::optional<Extents> reshaped_operand(const Extents& operand, const Extents& from,
                                        const Extents& to) {
  if (operand == from) return to;
  if (operand.elements() == 1) return Extents{};
  const bool is_row = operand.elements() == operand.back() && operand.back() == to.back();
  return is_row ? std::optional(Extents{to.back()}) : std::nullopt;
}

Replacement repeat_reshaped(Editor& editor, const Node& node, const Extents& shape) {
  const ValueInfo& result = editor.info(node.outputs[0]);
  ValueIds inputs;
  for (const ValueId id : node.inputs) {
    const std::optional<Extents> reshaped = reshaped_operand(editor.shape(id), result.shape, shape);
    // An operand that could already fuse keeps its place, or two would take turns for ever.
    if (!reshaped || is_product_for_one(editor, id)) return {};
    if (editor.info(id).quantization.per_channel()) return {};
    inputs.push_back(editor.reshape(id, *reshaped));
  }
  return editor.reshape(editor.repeat(node, std::move(inputs)), result.shape);
}

}  // namespace

Replacement merge_reshapes(Editor& editor, const Node& node) {
  if (!node.is<op::Reshape>()) return {};
  const auto inner = match<op::Reshape>(editor, node.inputs[0]);
  if (!inner) return {};
  if (editor.info(inner[0]) == editor.info(node.outputs[0])) return inner[0];
  return editor.repeat(node, {inner[0]});
}

Replacement sink_reshape(Editor& editor, const Node& node) {
  if (!node.as<op::Unary>() && !node.as<op::Clamp>() && !node.as<op::Binary>() &&
      !node.is<op::Cast>())
    return {};
  for (const ValueId id : node.inputs) {
    const auto reshape = match_sole<op::Reshape>(editor, id);
    if (reshape && editor.shape(id) == editor.shape(node.outputs[0]) &&
        could_fuse(editor, node, reshape[0]) &&
        editor.encoding(reshape[0]) == editor.encoding(id)) {
      return repeat_reshaped(editor, node, editor.shape(reshape[0]));
    }
  }
  return {};
}

}  // namespace ulna::passes
