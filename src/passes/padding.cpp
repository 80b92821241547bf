#include <algorithm>
#include <utility>

#include "base/data_type.hpp"
#include "ops/shapes.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

/// `window` with the padding added to its own. Every place of it must still reach the input.
std::optional<Window> padded_window(Window window, const op::Pad& pad) {
  for (const int axis : {0, window.rank() + 1}) {
    if (pad.before[axis] != 0 || pad.after[axis] != 0) return {};
  }
  for (int axis = 0; axis < window.rank(); ++axis) {
    window.pad_before[axis] += pad.before[axis + 1];
    window.pad_after[axis] += pad.after[axis + 1];
    if (std::max(window.pad_before[axis], window.pad_after[axis]) >= window.reach(axis)) return {};
  }
  return window;
}

/// A value that no element of `id` is below.
double lower_limit(const Editor& editor, ValueId id) {
  const Node* producer = editor.producer(id);
  const Bounds* bounds = producer ? producer->op.bounds() : nullptr;
  return std::max(bounds ? bounds->min : -HUGE_VAL, lowest_value(editor.type(id)));
}

bool is_zeros(const Shape& amounts) {
  return std::ranges::all_of(amounts, [](int64_t amount) { return amount == 0; });
}

std::optional<op::Pool> padded_pool(const Editor& editor, op::Pool pool, ValueId input, double fill,
                                    const Window& window) {
  const Window own = std::exchange(pool.window, window);
  if (own.dilation != Shape::filled(own.rank(), 1)) return {};
  if (pool.kind == PoolKind::maximum) {
    return fill <= lower_limit(editor, input) ? std::optional(pool) : std::nullopt;
  }
  // Explicit zeros count towards an average's divisor.
  if (pool.kind != PoolKind::average || fill != editor.info(input).quantization.zero_point() ||
      !is_zeros(own.pad_before) || !is_zeros(own.pad_after)) {
    return {};
  }
  pool.counted_before = window.pad_before;
  pool.counted_after = window.pad_after;
  return pool;
}

/// For a reshape that only adds or drops axes of extent 1, as a 1-D convolution needs.
Replacement pad_after_reshape(Editor& editor, const Match<op::Pad>& pad, const ValueInfo& result) {
  const Extents& input = editor.shape(pad[0]);
  if (editor.encoding(pad[0]) != result.encoding() || input.elements() == 0) return {};
  const Extents& padded = editor.shape(pad.node().outputs[0]);
  Extents shape = result.shape;
  op::Pad moved{Shape::filled(shape.rank(), 0), Shape::filled(shape.rank(), 0)};
  int from = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    while (padded[from] == 1) ++from;
    if (padded[from] != shape[axis]) return {};
    shape[axis] = input[from];
    moved.before[axis] = pad->before[from];
    moved.after[axis] = pad->after[from];
    ++from;
  }
  return editor.add(moved, {editor.reshape(pad[0], shape), pad[1]});
}

}  // namespace

Replacement fold_padding(Editor& editor, const Node& node) {
  const auto* conv = node.as<op::Conv>();
  const auto* pool = node.as<op::Pool>();
  if (!conv && !pool) return {};
  const auto pad = match<op::Pad>(editor, node.inputs[0]);
  if (!pad || editor.shape(pad[0]).elements() == 0) return {};
  const std::optional<double> fill = editor.scalar_of(pad[1]);
  const std::optional<Window> window = padded_window(conv ? conv->window : pool->window, *pad);
  if (!fill || !window) return {};

  ValueIds inputs = node.inputs;
  inputs[0] = pad[0];
  const Encoding encoding = editor.encoding(node.outputs[0]);
  if (pool) {
    const std::optional<op::Pool> padded = padded_pool(editor, *pool, pad[0], *fill, *window);
    if (!padded) return {};
    return editor.add(*padded, std::move(inputs), encoding);
  }
  if (*fill != editor.info(pad[0]).quantization.zero_point()) return {};
  op::Conv padded = *conv;
  padded.window = *window;
  return editor.add(padded, std::move(inputs), encoding);
}

Replacement fold_cropping(Editor& editor, const Node& node) {
  const Match<op::View> view{&node};
  if (!view || !std::ranges::is_sorted(view->axes)) return {};
  const auto conv = match_sole<op::TransposedConv>(editor, node.inputs[0]);
  if (!conv || view->steps != Shape::filled(view->steps.rank(), 1)) return {};
  const Shape& whole = editor.shape(node.inputs[0]);
  if (view->shape[0] != whole[0] || view->shape.back() != whole.back()) return {};

  op::TransposedConv cropped = *conv;
  for (int axis = 0; axis < cropped.window.rank(); ++axis) {
    const int64_t start = view->starts[axis + 1];
    cropped.window.pad_before[axis] += start;
    cropped.window.pad_after[axis] += whole[axis + 1] - start - view->shape[axis + 1];
  }
  return editor.add(cropped, conv.node().inputs, editor.encoding(node.outputs[0]));
}

Replacement sink_padding(Editor& editor, const Node& node) {
  const Match<op::View> view{&node};
  if (!view && !node.is<op::Reshape>()) return {};
  const auto pad = match_sole<op::Pad>(editor, node.inputs[0]);
  if (!pad) return {};
  if (!view) return pad_after_reshape(editor, pad, editor.info(node.outputs[0]));
  if (!match_transposition(editor, node.outputs[0])) return {};
  const op::Pad moved{transposition(pad->before, view->axes).shape,
                      transposition(pad->after, view->axes).shape};
  return editor.add(moved, {editor.transpose(pad[0], view->axes), pad[1]});
}

}  // namespace ulna::passes
