#include <algorithm>

#include "base/data_type.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

/// Some neighbouring indices of one axis, which is counted back from the last.
struct Rows {
  int from_end;
  Extent start;
  Extent count;
};

/// The rows that a view takes, if it does nothing else and leaves at least half.
std::optional<Rows> match_rows(const MovingView& view, const Extents& input) {
  if (!std::ranges::is_sorted(view.axes) || view.steps != Shape::filled(input.rank(), 1)) return {};
  std::optional<Rows> rows;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (view.shape[axis] == input[axis]) continue;
    if (rows || axis == input.rank() - 1 || 2 * view.shape[axis] > input[axis]) return {};
    rows = {input.rank() - axis, view.starts[axis], view.shape[axis]};
  }
  return rows;
}

/// How many of the node's first inputs have rows that line up with the result's, where each row of
/// that needs no other. Zero if the node mixes them.
size_t row_wise_inputs(const Editor& editor, const Node& node, int axis) {
  if (node.op.is_elementwise()) return node.is<op::Lookup>() ? 0 : node.inputs.size();
  if (const auto* norm = node.as<op::Normalize>())
    return norm->axes.contains(axis) ? 0 : node.inputs.size();
  if (node.is<op::BlockMatMul>()) return 1;
  return node.is<op::MatMul>() && editor.rank(node.inputs[1]) == 2 ? 1 : 0;
}

}  // namespace

Replacement hoist_row_slice(Editor& editor, const Node& node) {
  const Match<op::View> view(&node);
  const Node* source = view ? sole_producer(editor, view[0]) : nullptr;
  // An integer operator may owe an error to a row that would be skipped.
  if (!source || source->outputs.size() != 1 || !is_float(editor.type(view[0]))) return {};
  const std::optional<Rows> rows = match_rows(*view, editor.shape(view[0]));
  const size_t count =
      rows ? row_wise_inputs(editor, *source, editor.rank(view[0]) - rows->from_end) : 0;
  if (count == 0) return {};

  ValueIds inputs = source->inputs;
  const auto is_per_channel = [&](ValueId id) {
    return editor.info(id).quantization.per_channel();
  };
  if (std::ranges::any_of(std::span(inputs).first(count), is_per_channel)) return {};
  for (ValueId& id : std::span(inputs).first(count)) {
    const int axis = editor.rank(id) - rows->from_end;
    if (axis >= 0 && editor.shape(id)[axis] != 1)
      id = editor.slice(id, axis, rows->start, rows->count);
  }
  return editor.repeat(*source, std::move(inputs));
}

}  // namespace ulna::passes
