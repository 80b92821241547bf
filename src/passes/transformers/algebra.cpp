#include "passes/transformers/algebra.hpp"

#include <algorithm>

#include "ops/shapes.hpp"

namespace ulna::passes {
namespace {

/// Multiplies `monomial` by `id`, or divides it. False if it has no room.
bool gather_factors(Editor& editor, ValueId id, bool inverted, int depth, Monomial& monomial) {
  const auto gather = [&](ValueId operand, bool inverts) {
    return gather_factors(editor, operand, inverted != inverts, depth + 1, monomial);
  };
  const auto scale = [&](double factor) { monomial.coefficient *= inverted ? 1 / factor : factor; };

  if (const std::optional<double> scalar = editor.scalar_of(id)) {
    scale(*scalar);
    return true;
  }
  if (depth == 0 || (depth < max_pattern_depth && editor.uses(id) == 1)) {
    if (const auto times = match_binary(editor, id, BinaryKind::multiply)) {
      return gather(times[0], false) && gather(times[1], false);
    }
    if (const auto over = match_binary(editor, id, BinaryKind::divide)) {
      return gather(over[0], false) && gather(over[1], true);
    }
    if (const auto x = match_unary(editor, id, UnaryKind::reciprocal)) return gather(*x, true);
    if (const auto x = match_unary(editor, id, UnaryKind::negate)) {
      scale(-1);
      return gather(*x, false);
    }
  }
  if (monomial.count == std::ssize(monomial.factors)) return false;
  monomial.factors[monomial.count++] = {id, inverted};
  return true;
}

}  // namespace

std::optional<Affine> match_affine(Editor& editor, ValueId id) {
  if (const auto x = match_unary(editor, id, UnaryKind::negate)) return Affine{*x, -1};
  if (const auto scaled = match_scaling(editor, id)) return Affine{scaled->value, scaled->scalar};
  if (const auto sum = match_with_scalar(editor, id, BinaryKind::add)) {
    return Affine{sum->value, 1, sum->scalar};
  }
  const auto difference = match_binary(editor, id, BinaryKind::subtract);
  if (!difference) return {};
  if (const auto taken = editor.scalar_of(difference[1])) return Affine{difference[0], 1, -*taken};
  if (const auto whole = editor.scalar_of(difference[0])) return Affine{difference[1], -1, *whole};
  return {};
}

std::optional<ValueId> Monomial::beside(ValueId factor) const {
  const auto [first, second] = std::pair(factors[0], factors[1]);
  if (count != 2 || first.inverted || second.inverted) return {};
  if (first.value == factor) return second.value;
  return second.value == factor ? std::optional(first.value) : std::nullopt;
}

std::optional<Monomial> match_monomial(Editor& editor, ValueId id) {
  Monomial monomial;
  return gather_factors(editor, id, false, 0, monomial) ? std::optional(monomial) : std::nullopt;
}

ValueId before_reshape(const Editor& editor, ValueId id) {
  const auto reshape = match<op::Reshape>(editor, id);
  return reshape && editor.encoding(reshape[0]) == editor.encoding(id) ? reshape[0] : id;
}

bool lines_up(const Extents& statistic, const Extents& x, Axes axes) {
  const Extents kept = reduced_shape(x, axes);
  return statistic.rank() <= kept.rank() && statistic.elements() == kept.elements() &&
         std::equal(statistic.begin(), statistic.end(), kept.end() - statistic.rank());
}

Match<op::Binary> match_float_arithmetic(const Editor& editor, const Node& node) {
  const Match<op::Binary> binary(&node);
  const bool suits =
      binary && binary->bounds.unbounded() && editor.type(node.outputs[0]) == DataType::float32;
  return suits ? binary : Match<op::Binary>();
}

}  // namespace ulna::passes
