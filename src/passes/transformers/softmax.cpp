#include <bit>
#include <cmath>

#include "passes/rewrites.hpp"
#include "passes/transformers/algebra.hpp"

namespace ulna::passes {
namespace {

/// The axes along which `id` is this reduction of `x`, if it is shaped to meet `x` again.
std::optional<Axes> match_reduction(Editor& editor, ValueId id, ReduceKind kind, ValueId x) {
  ValueId reduced = before_reshape(editor, id);
  // JAX writes out a maximum's starting value.
  const auto floored = match_with_scalar(editor, reduced, BinaryKind::maximum);
  if (floored && floored->scalar == -HUGE_VAL) reduced = before_reshape(editor, floored->value);

  const auto reduce = match<op::Reduce>(editor, reduced);
  if (!reduce || reduce->kind != kind || reduce[0] != x) return {};
  if (!lines_up(editor.shape(id), editor.shape(x), reduce->axes)) return {};
  return reduce->axes;
}

/// The softmax whose denominator is `sum`, if that is `sum(powers)` and they are `exp(x - max(x))`.
Replacement softmax_over(Editor& editor, ValueId powers, ValueId sum, bool log) {
  const std::optional<ValueId> exponent = match_unary(editor, powers, UnaryKind::exp);
  if (!exponent) return {};
  const auto shifted = match_binary(editor, *exponent, BinaryKind::subtract);
  if (!shifted) return {};

  const auto axes = match_reduction(editor, sum, ReduceKind::sum, powers);
  if (!axes || !std::has_single_bit(axes->mask)) return {};
  if (match_reduction(editor, shifted[1], ReduceKind::maximum, shifted[0]) != axes) return {};
  return editor.add(op::Softmax{.axis = std::countr_zero(axes->mask), .log = log}, {shifted[0]});
}

}  // namespace

Replacement recognize_softmax(Editor& editor, const Node& node) {
  const auto quotient = match_float_arithmetic(editor, node);
  if (!quotient || quotient->kind != BinaryKind::divide) return {};
  return softmax_over(editor, quotient[0], quotient[1], false);
}

Replacement recognize_log_softmax(Editor& editor, const Node& node) {
  const auto difference = match_binary(editor, node.outputs[0], BinaryKind::subtract);
  const auto sum = difference ? match_unary(editor, difference[1], UnaryKind::log) : std::nullopt;
  if (!sum) return {};
  const auto reduce = match<op::Reduce>(editor, before_reshape(editor, *sum));
  if (!reduce || match_unary(editor, reduce[0], UnaryKind::exp) != difference[0]) return {};
  return softmax_over(editor, reduce[0], *sum, true);
}

}  // namespace ulna::passes
