#include <algorithm>
#include <utility>

#include "graph/magnitudes.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

// A pointwise convolution treats every pixel alike, so it needn't be repeated for copies of one.

namespace ulna::passes {
namespace {

/// Each rewrite takes one part out of a concatenation, so this keeps their number small.
constexpr size_t max_upsampled_parts = 16;

const op::Conv* as_pointwise(const Node& node) {
  const auto* conv = node.op.moves() ? nullptr : node.as<op::Conv>();
  if (!conv || conv->groups != 1 || conv->window.rank() != 2) return nullptr;
  return conv->window == Window::dense({1, 1}) ? conv : nullptr;
}

Extent pixels_of(const Extents& image) {
  return image.elements(1, 3);
}

/// The one-pixel image that `id` repeats.
std::optional<ValueId> match_repeated_pixel(const Editor& editor, ValueId id) {
  const Node* producer = editor.producer(id);
  if (!producer || !(producer->is<op::Resize>() || producer->is<op::View>())) return {};
  const Match<op::View> view{producer};
  if (view && !(std::ranges::is_sorted(view->axes) && view->steps[0] == 1 && view->steps[3] == 1)) {
    return {};
  }
  const Extents& image = editor.shape(id);
  const ValueId pixel = producer->inputs[0];
  if (pixels_of(image) < 2 || editor.shape(pixel) != Extents{image[0], 1, 1, image[3]}) return {};
  return pixel;
}

}  // namespace

Replacement convolve_before_upsampling(Editor& editor, const Node& node) {
  const op::Conv* conv = as_pointwise(node);
  if (!conv) return {};
  const auto resize = match_sole<op::Resize>(editor, node.inputs[0]);
  if (!resize) return {};
  const ValueInfo& small = editor.info(resize[0]);
  const ValueInfo& result = editor.info(node.outputs[0]);
  if (2 * pixels_of(small.shape) > pixels_of(result.shape)) return {};
  const Op& upsampling = resize.node().op;

  ValueIds inputs = node.inputs;
  inputs[0] = resize[0];
  if (upsampling.sample().as<op::Resize>()->kind == ResizeKind::nearest) {
    return editor.add(upsampling, {editor.repeat(node, std::move(inputs))});
  }
  // Interpolation commutes with sums, but not with rounding or limits. It also costs enough that
  // it shouldn't be given many more channels.
  if (small.type != DataType::float32 || result.shape.back() > 2 * small.shape.back()) return {};
  // Between two infinities it would find NaN.
  const auto is_finite = [&](ValueId id) {
    return is_finite_constant(editor.context(), editor[id]);
  };
  if (!std::ranges::all_of(std::span(node.inputs).subspan(1), is_finite)) return {};
  const ValueId sums = editor.add(op::Conv{conv->window}, std::move(inputs));
  return editor.clamp(editor.add(upsampling, {sums}), conv->bounds);
}

Replacement convolve_repeated_pixel_once(Editor& editor, const Node& node) {
  const op::Conv* conv = as_pointwise(node);
  if (!conv || editor.type(node.inputs[0]) != DataType::float32) return {};
  const auto concat = match_sole<op::Concat>(editor, node.inputs[0]);
  const ValueId weights = node.inputs[1];
  if (!concat || concat->axis != 3 || !editor.is_constant(weights)) return {};
  ValueIds parts = concat.node().inputs;
  if (parts.size() < 2 || parts.size() > max_upsampled_parts) return {};

  int64_t first = 0;
  auto part = parts.begin();
  for (; part != parts.end() && !match_repeated_pixel(editor, *part); ++part) {
    first += editor.shape(*part).back();
  }
  if (part == parts.end()) return {};
  const ValueId pixel = *match_repeated_pixel(editor, *part);
  const int64_t last = first + editor.shape(pixel).back();
  parts.erase(part);

  const op::Conv unbounded{conv->window};
  ValueIds inputs = node.inputs;
  inputs[0] = pixel;
  inputs[1] = editor.slice(weights, 3, first, last - first);
  const ValueId shared = editor.add(unbounded, std::move(inputs));
  const ValueId other_weights =
      editor.concat({editor.slice(weights, 3, 0, first),
                     editor.slice(weights, 3, last, editor.shape(weights).back() - last)},
                    3);
  const ValueId varying =
      editor.add(unbounded, {editor.concat(std::move(parts), 3), other_weights});
  return editor.add(op::Binary{BinaryKind::add, conv->bounds}, {varying, shared});
}

}  // namespace ulna::passes
