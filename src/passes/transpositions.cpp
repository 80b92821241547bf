#include <algorithm>
#include <utility>

#include "ops/shapes.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

// An importer of channels-first models wraps each convolution in a pair of transpositions. Turning
// `f(transpose(x))` into `transpose(f(x))`, node by node, brings each one up against the next.
//
// Throughout, `order` is the transposition that moves: its axis `i` is axis `order[i]` of `x`.

namespace ulna::passes {
namespace {

/// Rearranges a list with one entry for each transposed axis, to suit the axes of `x`.
template <class List>
List untransposed_list(const List& list, const Shape& order) {
  List result = list;
  for (int axis = 0; axis < order.rank(); ++axis)
    result[static_cast<int>(order[axis])] = list[axis];
  return result;
}

/// The operator that does to `x` what `op` does to its transposition.
Op untransposed(const Op& op, const Shape& order) {
  if (op.is<op::View>()) {
    const MovingView view = MovingView::of(op);
    return MovingView{untransposed_list(view.shape, order), view.axes,
                      untransposed_list(view.starts, order), untransposed_list(view.steps, order)};
  }
  if (op.is<op::Pad>()) {
    return pad_by(untransposed_list(op.extents("before"), order),
                  untransposed_list(op.extents("after"), order));
  }
  const auto moved = [&](int64_t axis) { return order[static_cast<int>(axis)]; };
  if (const auto axis = op.attribute("axis"))
    return op.with({"axis", moved(std::get<int64_t>(*axis))});
  const auto axes = op.attribute("axes");
  if (!axes) return op;
  Shape list = std::get<Shape>(*axes);
  std::ranges::transform(list, list.begin(), moved);
  return op.with({"axes", list});
}

/// Whether the node would be as much at home in any order of axes.
bool takes_any_order(const Editor& editor, const Node& node) {
  // These are fastest along the last axis, so they keep it.
  const int last = std::max(editor.rank(node.outputs[0]) - 1, 0);
  if (const auto* softmax = node.as<op::Softmax>()) return softmax->axis != last;
  if (const auto* normalize = node.as<op::Normalize>()) return normalize->axes != Axes::only(last);

  if (const Match<op::View> view{&node}) {
    return std::ranges::is_sorted(view->axes) &&
           !editor.info(node.inputs[0]).quantization.per_channel();
  }
  if (const auto* gather = node.as<op::Gather>()) {
    return gather->batch_axes == 0 && editor.rank(node.inputs[1]) == 1;
  }
  return node.op.is_elementwise() || node.as<op::Concat>() || node.is<op::Pad>() ||
         node.as<op::Reduce>() || node.as<op::Cumulate>() || node.is<op::TopK>();
}

/// The inputs whose axes line up with the result's.
std::span<const ValueId> aligned_inputs(const Node& node) {
  const bool only_first = node.as<op::Lookup>() || node.as<op::Gather>() || node.is<op::Pad>();
  return std::span(node.inputs).first(only_first ? 1 : node.inputs.size());
}

/// What it costs to transpose a tensor: its bytes, unless its elements stay in order.
int64_t cost_of(const ValueInfo& info, const Shape& order) {
  const bool free = keeps_order(transposition(info.shape, order), info.shape);
  return free ? 0 : info.bytes().sample();
}

Extents with_rank(Extents shape, int rank) {
  while (shape.rank() < rank) shape.insert(0, 1);
  return shape;
}

/// How much more is copied if an operand is wanted untransposed.
int64_t added_cost(const Editor& editor, ValueId id, const Shape& inverse) {
  if (editor.is_constant(id)) return 0;
  const auto view = match_transposition(editor, id);
  if (!view || editor.rank(id) != inverse.rank()) {
    return cost_of({editor.type(id), with_rank(editor.shape(id), inverse.rank())}, inverse);
  }
  Shape both = inverse;
  for (int64_t& axis : both) axis = view->axes[static_cast<int>(axis)];
  const ValueInfo& source = editor.info(view[0]);
  return cost_of(source, both) - (editor.uses(id) == 1 ? cost_of(source, view->axes) : 0);
}

bool pays(const Editor& editor, const Node& node, const Shape& inverse) {
  double cost = 0;
  for (const ValueId id : aligned_inputs(node)) cost += added_cost(editor, id, inverse);
  for (const ValueId id : node.outputs) {
    if (editor.uses(id) > 0) cost += cost_of(editor.info(id), inverse);
  }
  return cost <= 0;
}

/// Of the transpositions that feed a node, the costliest.
Match<op::View> leading_transposition(const Editor& editor, const Node& node) {
  Match<op::View> leader;
  int64_t highest = -1;
  for (const ValueId id : aligned_inputs(node)) {
    const auto view = match_transposition(editor, id);
    if (!view || editor.rank(id) != editor.rank(node.outputs[0])) continue;
    const int64_t cost = cost_of(editor.info(view[0]), view->axes);
    if (cost > highest) leader = view;
    highest = std::max(highest, cost);
  }
  return leader;
}

ValueId untransposed_operand(Editor& editor, ValueId id, const Shape& order) {
  const auto view = match_transposition(editor, id);
  if (view && view->axes == order) return view[0];
  if (editor.shape(id).elements() == 1) return id;
  const ValueId aligned = editor.reshape(id, with_rank(editor.shape(id), order.rank()));
  return editor.transpose(aligned, inverse_of(order));
}

ValueId sink_through(Editor& editor, const Node& node, const Shape& order) {
  ValueIds inputs = node.inputs;
  for (ValueId& id : std::span(inputs).first(aligned_inputs(node).size())) {
    id = untransposed_operand(editor, id, order);
  }
  Encoding encoding = editor.encoding(node.outputs[0]);
  if (Quantization& channels = encoding.quantization; channels.per_channel()) {
    channels = channels.on_axis(static_cast<int>(order[channels.axis()]));
  }
  ValueIds results = editor.add_all(untransposed(node.op, order), std::move(inputs), encoding);
  for (ValueId& id : results) id = editor.transpose(id, order);
  return results.size() == 1 ? results[0] : editor.replace_all(node, results);
}

/// Axes on the two sides of a reshape that hold the same elements.
struct AxisGroup {
  /// As axes of `x`.
  Shape before;
  Shape after;
};

/// The smallest groups, in the order that they have in `x`. Axes of extent 1 are in none.
std::vector<AxisGroup> group_axes(const MovingView& transposed, const Extents& reshaped) {
  std::vector<AxisGroup> groups;
  Extent before = 1;
  Extent after = 1;
  int next = 0;
  for (int axis = 0; axis < reshaped.rank(); ++axis) {
    if (reshaped[axis] == 1) continue;
    if (before == after) groups.emplace_back();
    groups.back().after.push_back(axis);
    for (after *= reshaped[axis]; before < after; ++next) {
      if (transposed.shape[next] > 1) groups.back().before.push_back(transposed.axes[next]);
      before *= transposed.shape[next];
    }
  }
  std::ranges::sort(groups, {}, [](const AxisGroup& group) { return group.before[0]; });
  return groups;
}

/// Puts `axes`, in turn, at the places where `shape` has an extent above 1.
Shape order_of(const Shape& axes, const Extents& shape) {
  Shape order = Shape::filled(shape.rank(), 0);
  const int64_t* next = axes.begin();
  for (int axis = 0; axis < shape.rank(); ++axis) order[axis] = shape[axis] > 1 ? *next++ : axis;
  return order;
}

/// A reshape that splits axes, or merges neighbours, can do that in `x` instead. If it merges them
/// in another order, as a channel shuffle does, that part of the transposition stays behind.
Replacement sink_through_reshape(Editor& editor, const Node& node, bool meets_another) {
  const ValueId input = node.inputs[0];
  const ValueInfo& result = editor.info(node.outputs[0]);
  const auto view = match_transposition(editor, input);
  if (!view || (editor.uses(input) > 1 && !meets_another)) return {};
  if (result.quantization.per_channel() || editor.info(input).quantization.per_channel()) return {};

  Shape before;
  Shape after;
  for (const AxisGroup& group : group_axes(*view, result.shape)) {
    const bool interleaved =
        before.rank() > 0 && std::ranges::min(group.before) < std::ranges::max(before);
    if (interleaved) return {};
    for (const int64_t axis : group.before) before.push_back(axis);
    for (const int64_t axis : group.after) after.push_back(axis);
  }
  const bool stays_behind = !std::ranges::is_sorted(before);
  if (stays_behind && (!meets_another || std::ranges::is_sorted(after))) return {};

  const ValueId shuffled = editor.transpose(view[0], order_of(before, editor.shape(view[0])));
  const MovingView moved = transposition(result.shape, order_of(after, result.shape));
  const ValueId reshaped = editor.add(reshape_to(moved.shape), {shuffled}, result.encoding());
  return editor.transpose(reshaped, inverse_of(moved.axes));
}

}  // namespace

SinkTranspositions::SinkTranspositions(const Editor& editor)
    : leads_to_transposition_(editor.value_count()) {
  std::vector<const Node*> nodes = editor.nodes();
  std::ranges::reverse(nodes);
  for (const Node* node : nodes) {
    const ValueId result = node->outputs[0];
    const bool passes_on = leads_to_transposition_[index_of(result)] &&
                           (node->is<op::Reshape>() || takes_any_order(editor, *node));
    if (!passes_on && !match_transposition(editor, result)) continue;
    for (const ValueId id : aligned_inputs(*node)) leads_to_transposition_[index_of(id)] = true;
  }
}

bool SinkTranspositions::meets_another(const Node& node) const {
  const size_t result = index_of(node.outputs[0]);
  return result < leads_to_transposition_.size() && leads_to_transposition_[result];
}

Replacement SinkTranspositions::operator()(Editor& editor, const Node& node) const {
  // A node that this sweep made is already where it belongs.
  if (index_of(node.outputs[0]) >= leads_to_transposition_.size()) return {};
  if (node.is<op::Reshape>()) return sink_through_reshape(editor, node, meets_another(node));
  if (!takes_any_order(editor, node)) return {};
  const auto leader = leading_transposition(editor, node);
  if (!leader || !(meets_another(node) || pays(editor, node, inverse_of(leader->axes)))) return {};
  return sink_through(editor, node, leader->axes);
}

}  // namespace ulna::passes
