#include <algorithm>

#include "base/data_type.hpp"
#include "graph/term.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

/// Whether the transposition's operand has its elements in channels-first order.
bool is_from_planes(const MovingView& view) {
  const int last = view.axes.rank() - 1;
  Shape order;
  for (int place = 0; place <= last; ++place) {
    const int axis = place == 0 ? 0 : place == 1 ? last : place - 1;
    if (view.shape[axis] != 1) order.push_back(view.axes[axis]);
  }
  return std::ranges::is_sorted(order);
}

/// Multiplies each pixel by every tap of every filter, and then adds the products where they fall.
Term multiply_and_overlap(const op::TransposedConv& conv, Term image, Term weights, Term bias) {
  const Term planes = image.move_axis(-1, 1);
  const Extent batch = planes.extent(0);
  const Extent depth = weights.extent(-1);
  const Term pixels =
      planes.reshape({batch, conv.groups, depth, planes.shape().elements(2, planes.rank())});
  Extents columns = planes.shape();
  columns[0] = batch * weights.extent(0);
  columns[1] = conv.window.size.elements();
  const Term sums = weights.reshape({conv.groups, -1, depth})
                        .apply(op::MatMul{}, {pixels})
                        .reshape(columns)
                        .apply(op::OverlapAdd{conv.window});
  Extents shape = sums.shape();
  shape[0] = weights.extent(0);
  shape.insert(0, batch);
  const Term y = sums.reshape(shape) + (bias ? bias.along(1, shape.rank()) : Term());
  return y.clamp(conv.bounds).move_axis(1, -1);
}

}  // namespace

Replacement keep_planes(Editor& editor, const Node& node) {
  if (!node.is<op::Pool>() && !node.is<op::Resize>()) return {};
  const auto view = match_transposition(editor, node.inputs[0]);
  if (!view || view->shape.back() == 1 || !is_from_planes(*view)) return {};

  const int last = view->shape.rank() - 1;
  Extents planes = view->shape;
  planes[0] *= planes[last];
  planes[last] = 1;
  const Term result(editor, editor.repeat(node, {editor.reshape(view[0], planes)}));
  Extents shape = editor.shape(node.outputs[0]);
  shape.insert(1, shape.back());
  shape.erase(last + 1);
  return result.reshape(shape).move_axis(1, -1);
}

Replacement overlap_transposed_conv(Editor& editor, const Node& node, bool meets_another) {
  if (!node.is<op::TransposedConv>() || node.op.moves()) return {};
  const Term image(editor, node.inputs[0]);
  const Term weights(editor, node.inputs[1]);
  const Term bias = node.inputs.size() > 2 ? Term(editor, node.inputs[2]) : Term();
  if (!is_float(image.type()) || weights.elements() == 0 || image.elements() == 0) return {};

  const op::TransposedConv& conv = *node.as<op::TransposedConv>();
  const auto view = match_transposition(editor, image);
  // Transposing the image would cost more than handling all the products.
  const bool is_light = weights.elements() / weights.extent(-1) <= image.extent(-1) && view &&
                        is_from_planes(*view) && meets_another;
  const bool is_packed = weights.is_constant() && (!bias || bias.is_constant());
  if (is_packed && !is_light) return {};
  return multiply_and_overlap(conv, image, weights, bias);
}

}  // namespace ulna::passes
