#include <utility>

#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

uint64_t hash_inputs(const Editor& editor, const Node& node) {
  uint64_t hash = std::hash<std::string_view>()(node.op.kind());
  for (const ValueId id : node.inputs) {
    const uint64_t name = editor.is_constant(id) ? editor[id].constant.key().low : index_of(id);
    hash = hash * 0x9E3779B97F4A7C15 + name;
  }
  return hash;
}

Key content_of(const Editor& editor, const Node& node) {
  const Encoding encoding = editor.encoding(node.outputs[0]);
  Key key = node.op.key().with(encoding.type, encoding.quantization);
  for (const ValueId id : node.inputs) {
    key = editor.is_constant(id) ? key.with(editor[id].constant.key(), editor[id].info)
                                 : key.with(id);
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
