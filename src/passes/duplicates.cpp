#include <utility>

#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

uint64_t hash_inputs(const Editor& editor, const Node& node) {
  uint64_t hash = std::hash<std::string_view>()(node.op.kind());
  for (const ValueId id : node.inputs) {
    const Constant& constant = editor[id].constant;
    hash = hash * 0x9E3779B97F4A7C15 + (constant ? constant.key().low : index_of(id));
  }
  return hash;
}

Key content_of(const Editor& editor, const Node& node) {
  Key key = node.op.key().with(editor.info(node.outputs[0]));
  for (const ValueId id : node.inputs) {
    const Value& value = editor[id];
    key = value.constant ? key.with(value.constant.key(), value.info) : key.with(id);
  }
  return key;
}

}  // namespace

Replacement DropDuplicates::operator()(Editor& editor, const Node& node) {
  if (node.outputs.size() != 1 || !node.op.is_pure()) return {};
  const auto [reader, is_first] = by_inputs_.try_emplace(hash_inputs(editor, node), &node);
  if (is_first) return {};
  if (const Node* first = std::exchange(reader.value(), nullptr)) {
    by_content_.try_emplace(content_of(editor, *first), first->outputs[0]);
  }

  const auto [twin, is_new] = by_content_.try_emplace(content_of(editor, node), node.outputs[0]);
  if (!is_new && editor.uses(twin->second) > 0) return twin->second;
  twin.value() = node.outputs[0];
  return {};
}

}  // namespace ulna::passes
