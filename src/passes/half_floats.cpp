#include <algorithm>
#include <utility>

#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

bool is_half(DataType type) {
  return type == DataType::float16 || type == DataType::bfloat16;
}

/// Whether the node's meaning depends on the stored type.
bool needs_stored_type(const Editor& editor, const Node& node) {
  if (node.is<op::Reshape>()) return editor.type(node.inputs[0]) != editor.type(node.outputs[0]);
  return node.as<op::Cast>() || node.as<op::Lookup>() || node.as<op::Custom>() ||
         node.as<op::Precompiled>() || node.is<op::CachedAttention>();
}

bool only_moves(const Node& node) {
  return node.is<op::Reshape>() || node.is<op::View>() || node.as<op::Concat>() ||
         node.is<op::Pad>() || node.as<op::Select>() || node.as<op::Gather>() ||
         node.as<op::GatherElements>() || node.as<op::GatherSlices>();
}

}  // namespace

Replacement WidenHalfFloats::operator()(Editor& editor, const Node& node) {
  const auto is_half_value = [&](ValueId id) { return is_half(editor.type(id)); };
  if (std::ranges::none_of(node.inputs, is_half_value) || needs_stored_type(editor, node))
    return {};
  // A comparison or a choice of index sees the rounded values, in which ties are as the file has
  // them.
  const bool stays_wide = std::ranges::all_of(node.outputs, is_half_value);
  const auto is_widened = [&](ValueId id) { return stays_wide && unrounded_.contains(id); };
  // Moving stored values, such as the rows of an embedding, is cheaper while they are narrow.
  if (only_moves(node) && std::ranges::none_of(node.inputs, is_widened)) return {};

  ValueIds inputs = node.inputs;
  for (ValueId& id : inputs) {
    if (is_half_value(id))
      id = is_widened(id) ? unrounded_[id] : editor.cast(id, DataType::float32);
  }
  ValueIds results = editor.add_all(node.op, std::move(inputs));
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_half_value(node.outputs[i])) continue;
    const ValueId rounded = editor.cast(results[i], editor.type(node.outputs[i]));
    unrounded_[rounded] = std::exchange(results[i], rounded);
  }
  return editor.replace_all(node, results);
}

}  // namespace ulna::passes
