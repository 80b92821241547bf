#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/fold.hpp"
#include "graph/magnitudes.hpp"
#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

size_t bias_index(const Node& product) {
  return product.as<op::BlockMatMul>() ? 4 : 2;
}

/// Whether scaling a product's weights would make floats of them, where they could stay narrow.
bool has_narrow_weights(const Editor& editor, const Node& product) {
  const ValueId weights = product.inputs[1];
  return product.is<op::BlockMatMul>() ||
         (editor.is_constant(weights) && has_narrow_source(editor[weights]));
}

/// The float product that computes `id` for one reader, with no bounds and no bias that varies.
const Node* match_open_product(const Editor& editor, ValueId id) {
  const Node* product = sole_producer(editor, id);
  if (!product || !is_product(*product) || !product->op.bounds()->unbounded()) return nullptr;
  if (editor.type(id) != DataType::float32) return nullptr;
  const size_t bias = bias_index(*product);
  return product->inputs.size() <= bias || editor.is_constant(product->inputs[bias]) ? product
                                                                                     : nullptr;
}

/// Whether `id` is a constant with one value for each channel of `shape`, or one for all.
bool is_channel_constant(const Editor& editor, ValueId id, const Extents& shape) {
  const Extents& own = editor.shape(id);
  return editor.is_constant(id) && own.elements() == own.back() && own.rank() <= shape.rank() &&
         (own.back() == 1 || own.back() == shape.back());
}

/// The shape in which one value for each of `count` output channels broadcasts over the weights.
Shape along_output_channels(const Editor& editor, const Node& product, int64_t count) {
  if (const auto* matmul = product.as<op::MatMul>()) {
    return matmul->transposed_b ? Shape{count, 1} : Shape{count};
  }
  Shape shape = Shape::filled(editor.rank(product.inputs[1]), 1);
  shape[0] = count;
  return shape;
}

/// Whether `id` is a short constant by which another can safely be scaled. A mask's -3e38 is not:
/// the product would overflow, and then turn each zero that it meets to NaN.
bool is_moderate(const Editor& editor, ValueId id) {
  constexpr int64_t most_read = 1 << 16;
  if (!editor.is_constant(id) || editor.shape(id).elements() > most_read) return false;
  return std::ranges::all_of(editor.read_reals(id), [](double x) {
    return x == 0 || (std::fabs(x) >= 0x1p-32 && std::fabs(x) <= 0x1p32);
  });
}

/// Whether weights can be multiplied or divided by the constant `id` without overflowing. An
/// infinite weight would give NaN for each zero that it meets, or where signs differ in a sum.
bool keeps_weights_finite(const Editor& editor, BinaryKind kind, ValueId id) {
  const auto [least, greatest] = magnitudes_of(editor.context(), editor[id]);
  return kind == BinaryKind::multiply ? greatest <= 0x1p32 : least >= 0x1p-32;
}

}  // namespace

// The new weights are folded constants, so they are computed once, and only when they are packed.
Replacement fold_into_weights(Editor& editor, const Node& node) {
  const auto* binary = node.as<op::Binary>();
  if (!binary || binary->kind > BinaryKind::divide) return {};
  const BinaryKind kind = binary->kind;
  const auto [sums, constant] = constant_last(editor, node);
  if (sums != node.inputs[0] && kind != BinaryKind::add && kind != BinaryKind::multiply) return {};
  const Node* product = match_open_product(editor, sums);
  if (!product || !is_channel_constant(editor, constant, editor.shape(sums))) return {};

  ValueIds inputs = product->inputs;
  const int64_t count = editor.shape(constant).back();
  const bool scales = kind == BinaryKind::multiply || kind == BinaryKind::divide;
  if (scales) {
    if (has_narrow_weights(editor, *product)) return {};
    if (!editor.is_constant(inputs[1]) || !keeps_weights_finite(editor, kind, constant)) return {};
    if (count == 1 && (!is_moderate(editor, constant) || editor.scalar_of(constant) == 0.0))
      return {};
    const ValueId factors =
        editor.reshape(constant, along_output_channels(editor, *product, count));
    inputs[1] = editor.binary(kind, inputs[1], factors);
  }
  const ValueId row = editor.reshape(constant, {count});
  if (inputs.size() > bias_index(*product)) {
    inputs.back() = editor.binary(kind, inputs.back(), row);
  } else if (!scales) {
    const ValueId bias = kind == BinaryKind::add ? row : editor.unary(UnaryKind::negate, row);
    inputs.push_back(editor.broadcast(bias, {editor.shape(sums).back()}));
  }
  return editor.add(product->op.with(binary->bounds), std::move(inputs));
}

// Sums wrap, so the order of the additions changes nothing.
Replacement fold_into_integer_bias(Editor& editor, const Node& node) {
  const ValueInfo& result = editor.info(node.outputs[0]);
  const auto sum = match_binary(editor, node.outputs[0], BinaryKind::add);
  if (!sum || result.type != DataType::int32) return {};
  for (const auto& [sums, addend] : {std::pair(sum[0], sum[1]), std::pair(sum[1], sum[0])}) {
    const Node* product = sole_producer(editor, sums);
    if (!product || !is_product(*product) || !product->op.bounds()->unbounded()) continue;
    // Some back ends take only a constant bias, so none is made to vary.
    if (product->inputs.size() != 3 || editor.is_constant(product->inputs[2])) continue;
    const Extent channels = result.shape.back();
    const Extents& shape = editor.shape(addend);
    if (editor.info(sums) != result || shape.elements() != channels || shape.back() != channels)
      continue;
    ValueIds inputs = product->inputs;
    inputs[2] = editor.binary(BinaryKind::add, inputs[2], editor.reshape(addend, {channels}));
    return editor.repeat(*product, std::move(inputs));
  }
  return {};
}

Replacement merge_scalings(Editor& editor, const Node& node) {
  const auto* outer = node.as<op::Binary>();
  if (!outer || outer->kind != BinaryKind::multiply) return {};
  const auto [scaled, second] = constant_last(editor, node);
  const auto inner = match_binary(editor, scaled, BinaryKind::multiply);
  if (!inner || editor.uses(scaled) > 1 || editor.type(scaled) != DataType::float32) return {};
  const auto [x, first] = constant_last(editor, inner.node());
  if (!editor.scalar_of(first) && !editor.scalar_of(second)) return {};
  if (!is_moderate(editor, first) || !is_moderate(editor, second)) return {};
  return editor.add(*outer, {x, editor.binary(BinaryKind::multiply, first, second)});
}

Replacement fold_transposed_operand(Editor& editor, const Node& node) {
  const auto* matmul = node.as<op::MatMul>();
  if (!matmul) return {};
  const auto view = match_transposition(editor, node.inputs[1]);
  if (!view) return {};
  Shape axes = view->axes;
  std::swap(axes[axes.rank() - 2], axes[axes.rank() - 1]);
  if (!std::ranges::is_sorted(axes)) return {};

  op::MatMul turned = *matmul;
  turned.transposed_b = !turned.transposed_b;
  ValueIds inputs = node.inputs;
  inputs[1] = view[0];
  return editor.add(turned, std::move(inputs), editor.encoding(node.outputs[0]));
}

}  // namespace ulna::passes
