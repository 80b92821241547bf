#include <algorithm>
#include <utility>

#include "base/data_type.hpp"
#include "ops/shapes.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

/// `window` with the padding added to its own. Every place of it must still reach the input.
std::optional<MovingWindow> padded_window(MovingWindow window, const Op& pad) {
  const Extents before = pad.extents("before");
  const Extents after = pad.extents("after");
  for (const int axis : {0, window.rank() + 1}) {
    if (before[axis] != 0 || after[axis] != 0) return {};
  }
  for (int axis = 0; axis < window.rank(); ++axis) {
    window.pad_before[axis] += before[axis + 1];
    window.pad_after[axis] += after[axis + 1];
    const int64_t reach = window.reach(axis);
    if (window.pad_before[axis] >= reach || window.pad_after[axis] >= reach) return {};
  }
  return window;
}

/// A value that no element of `id` is below.
double lower_limit(const Editor& editor, ValueId id) {
  const Node* producer = editor.producer(id);
  const Bounds* bounds = producer ? producer->op.bounds() : nullptr;
  return std::max(bounds ? bounds->min : -HUGE_VAL, lowest_value(editor.type(id)));
}

bool is_zeros(const Extents& amounts) {
  return amounts == Extents::filled(amounts.rank(), 0);
}

/// The pool that gives from `input` what `pool` does once that is padded with `fill`.
std::optional<Op> padded_pool(const Editor& editor, const Op& pool, ValueId input, double fill,
                              const MovingWindow& window) {
  const MovingWindow own = MovingWindow::of(pool);
  const PoolKind kind = pool.sample().as<op::Pool>()->kind;
  if (own.dilation != Shape::filled(own.rank(), 1)) return {};
  if (kind == PoolKind::maximum && fill <= lower_limit(editor, input))
    return with_window(pool, window);
  // Explicit zeros count towards an average's divisor.
  if (kind != PoolKind::average || fill != editor.info(input).quantization.zero_point() ||
      !is_zeros(own.pad_before) || !is_zeros(own.pad_after)) {
    return {};
  }
  return with_window(pool, window)
      .with_extents("counted_before", window.pad_before)
      .with_extents("counted_after", window.pad_after);
}

/// For a reshape that only adds or drops axes of extent 1, as a 1-D convolution needs.
Replacement pad_after_reshape(Editor& editor, const Match<op::Pad>& pad, const ValueInfo& result) {
  const Extents& input = editor.shape(pad[0]);
  if (editor.encoding(pad[0]) != result.encoding() || input.elements() == 0) return {};
  const Extents& padded = editor.shape(pad.node().outputs[0]);
  Extents shape = result.shape;
  Extents before = Extents::filled(shape.rank(), 0);
  Extents after = before;
  int from = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    while (padded[from] == 1) ++from;
    if (padded[from] != shape[axis]) return {};
    shape[axis] = input[from];
    before[axis] = pad.node().op.extents("before")[from];
    after[axis] = pad.node().op.extents("after")[from];
    ++from;
  }
  return editor.add(pad_by(before, after), {editor.reshape(pad[0], shape), pad[1]});
}

}  // namespace

Replacement fold_padding(Editor& editor, const Node& node) {
  if (!node.is<op::Conv>() && !node.is<op::Pool>()) return {};
  const auto pad = match<op::Pad>(editor, node.inputs[0]);
  if (!pad || editor.shape(pad[0]).elements() == 0) return {};
  const std::optional<double> fill = editor.scalar_of(pad[1]);
  const auto window = padded_window(MovingWindow::of(node.op), pad.node().op);
  if (!fill || !window) return {};

  ValueIds inputs = node.inputs;
  inputs[0] = pad[0];
  const Encoding encoding = editor.encoding(node.outputs[0]);
  if (node.is<op::Pool>()) {
    const std::optional<Op> padded = padded_pool(editor, node.op, pad[0], *fill, *window);
    if (!padded) return {};
    return editor.add(*padded, std::move(inputs), encoding);
  }
  if (*fill != editor.info(pad[0]).quantization.zero_point()) return {};
  return editor.add(with_window(node.op, *window), std::move(inputs), encoding);
}

Replacement fold_cropping(Editor& editor, const Node& node) {
  const Match<op::View> view{&node};
  if (!view || !std::ranges::is_sorted(view->axes)) return {};
  const auto conv = match_sole<op::TransposedConv>(editor, node.inputs[0]);
  if (!conv || view->steps != Shape::filled(view->steps.rank(), 1)) return {};
  const Extents& whole = editor.shape(node.inputs[0]);
  if (view->shape[0] != whole[0] || view->shape.back() != whole.back()) return {};

  MovingWindow window = MovingWindow::of(conv.node().op);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Extent start = view->starts[axis + 1];
    window.pad_before[axis] += start;
    window.pad_after[axis] += whole[axis + 1] - start - view->shape[axis + 1];
  }
  return editor.add(with_window(conv.node().op, window), conv.node().inputs,
                    editor.encoding(node.outputs[0]));
}

Replacement sink_padding(Editor& editor, const Node& node) {
  const Match<op::View> view{&node};
  if (!view && !node.is<op::Reshape>()) return {};
  const auto pad = match_sole<op::Pad>(editor, node.inputs[0]);
  if (!pad) return {};
  if (!view) return pad_after_reshape(editor, pad, editor.info(node.outputs[0]));
  if (!match_transposition(editor, node.outputs[0])) return {};
  const auto moved = [&](std::string_view amounts) {
    return transposition(pad.node().op.extents(amounts), view->axes).shape;
  };
  return editor.add(pad_by(moved("before"), moved("after")),
                    {editor.transpose(pad[0], view->axes), pad[1]});
}

}  // namespace ulna::passes
