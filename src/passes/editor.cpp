#include "passes/editor.hpp"

#include <algorithm>

#include "base/data_type.hpp"
#include "base/fail.hpp"

namespace ulna::passes {
namespace {

/// Keeps the merging of a long chain linear.
constexpr size_t max_sources = 64;

bool does_no_arithmetic(const Node& node) {
  return node.is<op::View>() || node.is<op::Reshape>() || node.as<op::Cast>();
}

void add_sources(Node& node, const Node& from) {
  for (const int32_t source : from.sources) {
    const bool known = std::ranges::find(node.sources, source) != node.sources.end();
    if (!known && node.sources.size() < max_sources) node.sources.push_back(source);
  }
}

}  // namespace

Editor::Editor(const Context& context, Graph graph)
    : Builder(context, graph), usages_(values_.size()), outputs_(std::move(graph.outputs)) {
  for (const ValueId id : outputs_) change_uses(id, 1);
  order_.reserve(nodes_.size());
  for (int32_t index = 0; index < std::ssize(nodes_); ++index) order_.push_back(index);
}

void Editor::sweep(FunctionRef<Replacement(const Node&)> rewrite) {
  std::vector<int32_t> pending(order_.rbegin(), order_.rend());
  order_.clear();
  while (!pending.empty()) {
    const int32_t index = pending.back();
    pending.pop_back();
    Node& node = nodes_[index];
    if (!is_live(node)) continue;
    for (ValueId& id : node.inputs) id = current(id);

    const size_t first_new = nodes_.size();
    removed_.clear();
    const Replacement replacement = is_empty(node) ? std::nullopt : offer(rewrite, node);
    if (!replacement) {
      order_.push_back(index);
      continue;
    }
    replace(node.outputs[0], *replacement);
    inherit_sources(node, first_new);
    for (size_t added = nodes_.size(); added > first_new; --added) {
      pending.push_back(static_cast<int32_t>(added - 1));
    }
  }
  for (ValueId& id : outputs_) id = current(id);
}

Replacement Editor::offer(FunctionRef<Replacement(const Node&)> rewrite, const Node& node) const
    try {
  return rewrite(node);
} catch (MustBeFixed& need) {
  need.cause = text("rewriting {}", origin_of(Graph{.names = names_}, node));
  throw;
}

ValueId Editor::replace_all(const Node& node, std::span<const ValueId> replacements) {
  // Held meanwhile, because the node may die before its last output is replaced.
  for (const ValueId id : replacements) change_uses(id, 1);
  for (size_t i = 0; i < replacements.size(); ++i) replace(node.outputs[i], replacements[i]);
  for (const ValueId id : replacements) change_uses(id, -1);
  return replacements[0];
}

int Editor::uses(ValueId id) const {
  return index_of(id) < usages_.size() ? usages_[index_of(id)].uses : 0;
}

std::optional<double> Editor::scalar_of(ValueId id) {
  const Value& value = values_[index_of(id)];
  if (!value.constant || value.constant.size() != size_of(value.info.type)) return {};
  std::optional<double>& scalar = usage(id).scalar;
  if (!scalar) {
    load_elements(value.info.type, value.constant.get(context()).bytes.data(),
                  {&scalar.emplace(), 1});
  }
  return scalar;
}

std::vector<const Node*> Editor::nodes() const {
  std::vector<const Node*> live;
  live.reserve(order_.size());
  for (const int32_t index : order_) {
    if (is_live(nodes_[index])) live.push_back(&nodes_[index]);
  }
  return live;
}

Graph Editor::finish() && {
  Graph graph{.inputs = std::move(inputs_), .outputs = std::move(outputs_), .names = names_};
  std::erase_if(order_, [&](int32_t index) { return !is_live(nodes_[index]); });
  graph.nodes.reserve(order_.size());
  for (const int32_t index : order_) graph.nodes.push_back(std::move(nodes_[index]));

  std::vector<std::optional<ValueId>> kept(values_.size());
  graph.values.reserve(std::min(values_.size(), 3 * order_.size()));
  const auto keep = [&](ValueIds& ids) {
    for (ValueId& id : ids) {
      std::optional<ValueId>& place = kept[index_of(id)];
      if (!place) {
        place = static_cast<ValueId>(graph.values.size());
        graph.values.push_back(std::move(values_[index_of(id)]));
      }
      id = *place;
    }
  };
  keep(graph.inputs);
  for (Node& node : graph.nodes) {
    keep(node.inputs);
    keep(node.outputs);
  }
  keep(graph.outputs);
  return graph;
}

Editor::Usage& Editor::usage(ValueId id) {
  if (index_of(id) >= usages_.size()) usages_.resize(2 * values_.size());
  return usages_[index_of(id)];
}

ValueId Editor::current(ValueId id) {
  while (const Replacement next = usage(id).replacement) id = *next;
  return id;
}

bool Editor::is_live(const Node& node) const {
  return std::ranges::any_of(node.outputs, [&](ValueId id) { return uses(id) > 0; });
}

bool Editor::is_empty(const Node& node) const {
  return std::ranges::all_of(
      node.outputs, [&](ValueId id) { return values_[index_of(id)].info.shape.elements() == 0; });
}

// A node counts as a use of its inputs only while something uses one of its outputs.
void Editor::change_uses(ValueId id, int change) {
  changes_.emplace_back(id, change);
  while (!changes_.empty()) {
    const auto [value, amount] = changes_.back();
    changes_.pop_back();
    // `producer` would hide that of an empty value, which still reads its inputs.
    const int32_t index = histories_[index_of(value)].producer;
    const Node* node = index < 0 ? nullptr : &nodes_[index];
    const bool was_live = node && is_live(*node);
    usage(value).uses += amount;
    if (!node || is_live(*node) == was_live) continue;
    if (was_live) removed_.push_back(node);
    for (const ValueId input : node->inputs)
      changes_.emplace_back(current(input), was_live ? -1 : 1);
  }
}

void Editor::replace(ValueId old, ValueId replacement) {
  replacement = current(replacement);
  if (old == replacement || info(old) != info(replacement)) {
    fail(ErrorKind::internal, "a rewrite replaced {} with {}", info(old), info(replacement));
  }
  const int count = uses(old);
  change_uses(replacement, count);
  change_uses(old, -count);
  usage(old).replacement = replacement;
  name(replacement, values_[index_of(old)].source);
}

// The new node that does the work takes over from all the removed ones, starting with any of its
// own kind: messages name the first source, and a fused convolution should go by its own name.
void Editor::inherit_sources(const Node& replaced, size_t first_new) {
  Node* heir = nullptr;
  for (size_t index = first_new; index < nodes_.size(); ++index) {
    Node& node = nodes_[index];
    if (is_live(node) && (!heir || does_no_arithmetic(*heir) || !does_no_arithmetic(node)))
      heir = &node;
  }
  if (!heir) return;
  for (const Node* removed : removed_) {
    if (removed->op.kind() == heir->op.kind()) add_sources(*heir, *removed);
  }
  for (const Node* removed : removed_) {
    if (!does_no_arithmetic(*removed)) add_sources(*heir, *removed);
  }
  for (size_t index = first_new; index < nodes_.size(); ++index)
    add_sources(nodes_[index], replaced);
}

}  // namespace ulna::passes
