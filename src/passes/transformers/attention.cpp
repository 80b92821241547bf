#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <vector>

#include "ops/shapes.hpp"
#include "passes/rewrites.hpp"
#include "passes/transformers/algebra.hpp"

namespace ulna::passes {
namespace {

/// A fill this low stays apart from any bias, so a mask's entries show which of them are fills.
constexpr double highest_fill = -1e20;

// ---- Stacks of matrices ----

/// `batch`, followed by the last two extents of `matrices`.
Extents stacked(Extents batch, const Extents& matrices) {
  batch.push_back(matrices.rank() > 1 ? matrices[matrices.rank() - 2] : Extent(1));
  batch.push_back(matrices.back());
  return batch;
}

/// The order of axes that transposes each matrix.
Shape last_two_swapped(int rank) {
  Shape axes = Shape::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[rank - 2], axes[rank - 1]);
  return axes;
}

/// The operand of a reshape that changes only how the matrices are grouped.
std::optional<ValueId> match_regrouping(const Editor& editor, ValueId id) {
  const ValueId source = before_reshape(editor, id);
  const bool regroups = source != id && editor.rank(source) > 1 &&
                        stacked({}, editor.shape(source)) == stacked({}, editor.shape(id));
  return regroups ? std::optional(source) : std::nullopt;
}

/// The matrices of a value in their order, each perhaps transposed, repeated and scaled.
struct Stack {
  ValueId value;
  bool transposed = false;
  Extent repeats = 1;
  double scale = 1;
};

/// Looks behind the nodes that regroup, transpose or scale the matrices.
Stack unwrap(Editor& editor, Stack stack) {
  for (int depth = 0; depth < max_pattern_depth; ++depth) {
    const auto view = match_transposition(editor, stack.value);
    const std::optional<WithScalar> scaling = match_scaling(editor, stack.value);
    if (view && view->axes == last_two_swapped(view->axes.rank())) {
      stack.value = view[0];
      stack.transposed = !stack.transposed;
    } else if (scaling && std::isnormal(scaling->scalar)) {
      stack.value = scaling->value;
      stack.scale *= scaling->scalar;
    } else if (const std::optional<ValueId> source = match_regrouping(editor, stack.value)) {
      stack.value = *source;
    } else {
      break;
    }
  }
  return stack;
}

/// Looks behind a copy of each matrix for every head in its group.
Stack without_copies(Editor& editor, Stack stack) {
  const auto view = match<op::View>(editor, stack.value);
  if (!view || view->shape.rank() < 3 || !std::ranges::is_sorted(view->axes)) return stack;
  const int copies = view->shape.rank() - 3;
  const Extents& source = editor.shape(view[0]);
  for (int axis = 0; axis < source.rank(); ++axis) {
    const bool whole = view->shape[axis] == source[axis] && view->steps[axis] == 1;
    if (axis == copies ? source[axis] != 1 : !whole) return stack;
  }
  stack.value = view[0];
  stack.repeats *= view->shape[copies];
  return unwrap(editor, stack);
}

/// An operand of a product, unless that broadcasts it other than over its last batch axis.
std::optional<Stack> match_operand(Editor& editor, const Node& product, size_t index,
                                   bool transposed) {
  const ValueId id = product.inputs[index];
  const Extents batch = batch_of(editor.shape(product.outputs[0]));
  const Extents own = batch_of(editor.shape(id));
  const Extent repeats = own.back() == 1 ? batch.back() : Extent(1);
  if (own.elements() * repeats != batch.elements() || editor.shape(id).elements() == 0) return {};
  return unwrap(editor, {id, transposed, repeats});
}

/// The stack as [batch, heads or groups, rows, columns], without its scale.
ValueId by_heads(Editor& editor, const Stack& stack, const Extents& heads) {
  ValueId id = stack.value;
  if (stack.transposed) id = editor.transpose(id, last_two_swapped(editor.rank(id)));
  return editor.reshape(id, stacked({heads[0], heads[1] / stack.repeats}, editor.shape(id)));
}

// ---- From the first product to the softmax ----

Match<op::MatMul> match_plain_product(const Editor& editor, const Node* node) {
  const Match<op::MatMul> product(node);
  const bool plain = product && node->inputs.size() == 2 && product->bounds.unbounded() &&
                     editor.type(product[0]) == DataType::float32;
  return plain ? product : Match<op::MatMul>();
}

/// A node that changes the scores, and which of its operands they are.
struct Adjustment {
  enum class Kind { scale, add, fill, regroup };

  Kind kind;
  const Node* node;
  size_t operand = 0;
};

struct ScoresMatch {
  /// Both have a row for each position.
  Stack query;
  Stack key;
  double scale = 1;
  /// In running order.
  std::vector<Adjustment> adjustments{};
};

std::optional<ScoresMatch> match_first_product(Editor& editor, ValueId id) {
  // TensorFlow's einsum multiplies keys by queries, and transposes the result.
  const auto view = match_transposition(editor, id);
  const bool turned = view && view->axes == last_two_swapped(view->axes.rank());
  const auto product = match_plain_product(editor, sole_producer(editor, turned ? view[0] : id));
  if (!product) return {};
  const auto left = match_operand(editor, product.node(), 0, false);
  const auto right = match_operand(editor, product.node(), 1, !product->transposed_b);
  if (!left || !right) return {};
  return turned ? ScoresMatch{*right, *left} : ScoresMatch{*left, *right};
}

/// How `node` adjusts its operand, if that is the scores.
std::optional<Adjustment::Kind> kind_of_adjustment(Editor& editor, const Node& node,
                                                   size_t operand) {
  using enum Adjustment::Kind;
  const ValueId id = node.outputs[0];
  const ValueId scores = node.inputs[operand];
  if (match_regrouping(editor, id)) return regroup;
  if (editor.shape(scores) != editor.shape(id)) return {};
  if (match_binary(editor, id, BinaryKind::add)) return add;
  if (const auto scaling = match_scaling(editor, id)) {
    return std::isnormal(scaling->scalar) ? std::optional(scale) : std::nullopt;
  }
  if (!node.as<op::Select>() || operand == 0) return {};
  const std::optional<double> other = editor.scalar_of(node.inputs[operand == 1 ? 2 : 1]);
  return other ? std::optional(fill) : std::nullopt;
}

std::optional<ScoresMatch> match_scores(Editor& editor, ValueId id, int depth = 0) {
  const Node* node = sole_producer(editor, id);
  if (!node || depth == max_pattern_depth) return {};
  if (auto scores = match_first_product(editor, id)) return scores;
  for (size_t operand = 0; operand < node->inputs.size(); ++operand) {
    const std::optional<Adjustment::Kind> kind = kind_of_adjustment(editor, *node, operand);
    auto scores = kind ? match_scores(editor, node->inputs[operand], depth + 1) : std::nullopt;
    if (!scores) continue;
    if (kind == Adjustment::Kind::scale) scores->scale *= match_scaling(editor, id)->scalar;
    scores->adjustments.push_back({*kind, node, operand});
    return scores;
  }
  return {};
}

/// The `masked_below` that takes in added masks, and whatever the adjustments put in place of a
/// score. None if a fill ends up too high for that.
std::optional<float> masking_limit(Editor& editor, std::span<const Adjustment> adjustments) {
  double limit = op::Attention::additive_mask_limit;
  double later_scale = 1;
  for (const auto& [kind, node, operand] : std::views::reverse(adjustments)) {
    if (kind == Adjustment::Kind::scale)
      later_scale *= match_scaling(editor, node->outputs[0])->scalar;
    if (kind != Adjustment::Kind::fill) continue;
    const double fill = *editor.scalar_of(node->inputs[operand == 1 ? 2 : 1]) * later_scale;
    if (std::isnan(fill) || fill > highest_fill) return {};
    // Half leaves room for rounding, and for a bias that is added later.
    limit = std::max(limit, fill / 2);
  }
  return static_cast<float>(limit);
}

/// A mask for scores in the batch shape `from`, as one for the same scores in the batch shape `to`.
ValueId regroup_mask(Editor& editor, ValueId mask, const Extents& from, const Extents& to) {
  if (from == to) return mask;
  const Extents& shape = editor.shape(mask);
  const Extents matrix = stacked({}, shape);
  if (shape.elements() == matrix.elements()) return editor.reshape(mask, matrix);
  return editor.reshape(editor.broadcast(mask, stacked(from, shape)), stacked(to, shape));
}

/// What the adjustments make of scores of zero, for the batch shape `heads`.
std::optional<ValueId> make_mask(Editor& editor, std::span<const Adjustment> adjustments,
                                 const Extents& heads) {
  using enum Adjustment::Kind;
  std::optional<ValueId> mask;
  Extents batch;
  for (const auto& [kind, node, operand] : adjustments) {
    if (kind == regroup || (kind == scale && !mask)) continue;
    const Extents next_batch = batch_of(editor.shape(node->outputs[0]));
    ValueIds inputs = node->inputs;
    if (kind == add && !mask) {
      mask = inputs[1 - operand];
    } else {
      inputs[operand] = mask ? regroup_mask(editor, *mask, batch, next_batch)
                             : editor.scalar_like(inputs[operand], 0);
      mask = editor.repeat(*node, std::move(inputs));
    }
    batch = next_batch;
  }
  return mask ? std::optional(regroup_mask(editor, *mask, batch, heads)) : std::nullopt;
}

// ---- From the softmax to the second product ----

struct WeightsMatch {
  ValueId scores;
  bool zero_undefined_rows = false;
};

/// The `x` of `isnan(x) ? 0 : x`, if nothing else reads it.
std::optional<ValueId> match_nan_guard(Editor& editor, ValueId id) {
  const auto select = match_sole<op::Select>(editor, id);
  if (!select || editor.scalar_of(select[1]) != 0.0) return {};
  const ValueId x = select[2];
  const auto test = match_binary(editor, select[0], BinaryKind::not_equal);
  if (!test || test[0] != x || test[1] != x || editor.shape(x) != editor.shape(id)) return {};
  constexpr int reads = 3;
  return editor.uses(x) == reads && editor.uses(select[0]) == 1 ? std::optional(x) : std::nullopt;
}

std::optional<WeightsMatch> match_weights(Editor& editor, ValueId id) {
  if (editor.uses(id) == 1) id = match_regrouping(editor, id).value_or(id);
  const std::optional<ValueId> guarded = match_nan_guard(editor, id);
  const auto softmax =
      guarded ? match<op::Softmax>(editor, *guarded) : match_sole<op::Softmax>(editor, id);
  if (!softmax || softmax->log || softmax->beta != 1) return {};
  if (softmax->axis != editor.rank(softmax[0]) - 1) return {};
  return WeightsMatch{softmax[0], guarded.has_value()};
}

/// [batch, heads] for a product with this batch shape, as near as can be to how the query has them.
Extents choose_heads(const Extents& batch, const Extents& query) {
  return query.rank() == 4 ? batch_of(query)
                           : Extents{batch.elements() / batch.back(), batch.back()};
}

/// The operand of the transposition between [B, L, H, D] and [B, H, L, D] that computes `id`.
std::optional<ValueId> match_head_transposition(const Editor& editor, ValueId id) {
  const auto view = match_transposition(editor, id);
  return view && view->axes == Shape{0, 2, 1, 3} ? std::optional(view[0]) : std::nullopt;
}

Replacement fold_output_transposition(Editor& editor, ValueId result) {
  const std::optional<ValueId> source = match_head_transposition(editor, result);
  const auto before = source ? match_sole<op::Attention>(editor, *source) : Match<op::Attention>();
  if (!before) return {};
  op::Attention attention = *before;
  attention.interleaved_output = !attention.interleaved_output;
  return editor.add(attention, before.node().inputs);
}

Replacement fold_input_transpositions(Editor& editor, const Match<op::Attention>& before) {
  const std::optional<ValueId> query = match_head_transposition(editor, before[0]);
  const std::optional<ValueId> key = match_head_transposition(editor, before[1]);
  const std::optional<ValueId> value = match_head_transposition(editor, before[2]);
  if (!query && !(key && value)) return {};

  op::Attention attention = *before;
  ValueIds inputs = before.node().inputs;
  if (query) {
    attention.interleaved_query = !attention.interleaved_query;
    inputs[0] = *query;
  }
  if (key && value) {
    attention.interleaved_key_value = !attention.interleaved_key_value;
    inputs[1] = *key;
    inputs[2] = *value;
  }
  return editor.add(attention, std::move(inputs));
}

}  // namespace

Replacement recognize_attention(Editor& editor, const Node& node) {
  const auto product = match_plain_product(editor, &node);
  const std::optional<WeightsMatch> weights =
      product ? match_weights(editor, product[0]) : std::nullopt;
  const auto scores = weights ? match_scores(editor, weights->scores) : std::nullopt;
  const auto masked_below = scores ? masking_limit(editor, scores->adjustments) : std::nullopt;
  if (!masked_below) return {};
  const Extents& shape = editor.shape(node.outputs[0]);
  const Extents batch = batch_of(shape);
  std::optional<Stack> value = match_operand(editor, node, 1, product->transposed_b);
  if (!value || batch_of(editor.shape(product[0])).elements() != batch.elements()) return {};

  const Stack& query = scores->query;
  Stack key = scores->key;
  if (without_copies(editor, key).repeats == without_copies(editor, *value).repeats) {
    key = without_copies(editor, key);
    value = without_copies(editor, *value);
  }
  const Extents heads = choose_heads(batch, editor.shape(query.value));
  if (query.repeats != 1 || key.repeats != value->repeats || heads[1] % key.repeats != 0) return {};
  // Constants are better multiplied as packed weights.
  if (editor.is_constant(key.value) || editor.is_constant(value->value)) return {};

  const auto scale = static_cast<float>(query.scale * key.scale * scores->scale);
  if (!std::isnormal(scale) || !std::isnormal(static_cast<float>(value->scale))) return {};

  ValueIds inputs{by_heads(editor, query, heads), by_heads(editor, key, heads),
                  by_heads(editor, *value, heads)};
  if (value->scale != 1) inputs[2] = editor.binary(BinaryKind::multiply, inputs[2], value->scale);
  op::Attention attention{.scale = scale, .zero_undefined_rows = weights->zero_undefined_rows};
  if (const auto mask = make_mask(editor, scores->adjustments, heads)) {
    inputs.push_back(*mask);
    attention.masked_below = *masked_below;
  }
  return editor.reshape(editor.add(attention, std::move(inputs)), shape);
}

Replacement fold_head_transpositions(Editor& editor, const Node& node) {
  if (node.is<op::View>()) return fold_output_transposition(editor, node.outputs[0]);
  const Match<op::Attention> attention(&node);
  return attention ? fold_input_transpositions(editor, attention) : std::nullopt;
}

}  // namespace ulna::passes
