#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/rewrites.hpp"
#include "passes/transformers/algebra.hpp"

namespace ulna::passes {
namespace {

/// The coefficients of a polynomial, from the constant up.
using Cubic = std::array<double, 4>;

/// A GELU is `x * (0.5 + 0.5 * curve(argument(x)))`.
struct Form {
  UnaryKind gelu;
  UnaryKind curve;
  Cubic argument;
};

constexpr double tanh_slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr std::array forms{
    Form{UnaryKind::gelu, UnaryKind::erf, {0, 1 / std::numbers::sqrt2, 0, 0}},
    Form{UnaryKind::gelu_tanh, UnaryKind::tanh, {0, tanh_slope, 0, 0.044715 * tanh_slope}},
};

std::optional<Cubic> multiply(const std::optional<Cubic>& a, const std::optional<Cubic>& b) {
  if (!a || !b) return {};
  Cubic product{};
  for (size_t i = 0; i < a->size(); ++i) {
    for (size_t j = 0; j < b->size(); ++j) {
      const double term = (*a)[i] * (*b)[j];
      if (term == 0) continue;
      if (i + j >= product.size()) return {};
      product[i + j] += term;
    }
  }
  return product;
}

std::optional<Cubic> add(std::optional<Cubic> a, const std::optional<Cubic>& b) {
  if (!a || !b) return {};
  std::ranges::transform(*a, *b, a->begin(), std::plus());
  return a;
}

/// `id` as a polynomial in `x`, if it is one.
std::optional<Cubic> match_cubic(Editor& editor, ValueId id, ValueId x, int depth = 0) {
  if (id == x) return Cubic{0, 1};
  if (depth == max_pattern_depth) return {};
  const auto of = [&](ValueId operand) { return match_cubic(editor, operand, x, depth + 1); };

  if (const auto affine = match_affine(editor, id)) {
    return add(multiply(of(affine->value), Cubic{affine->scale}), Cubic{affine->offset});
  }
  if (const auto sum = match_binary(editor, id, BinaryKind::add))
    return add(of(sum[0]), of(sum[1]));
  if (const auto times = match_binary(editor, id, BinaryKind::multiply)) {
    return multiply(of(times[0]), of(times[1]));
  }
  const auto power = match_with_scalar(editor, id, BinaryKind::power);
  if (!power || power->value != x) return {};
  if (power->scalar == 2) return Cubic{0, 0, 1};
  return power->scalar == 3 ? std::optional(Cubic{0, 0, 0, 1}) : std::nullopt;
}

/// `gate` in terms of the first value behind it that isn't just scaled or shifted.
Affine unwrap_gate(Editor& editor, Affine gate) {
  for (int depth = 0; depth < max_pattern_depth; ++depth) {
    const std::optional<Affine> inner = match_affine(editor, gate.value);
    if (!inner) break;
    gate = {inner->value, gate.scale * inner->scale, gate.offset + gate.scale * inner->offset};
  }
  return gate;
}

/// The kind of GELU that `x * gate` is.
std::optional<UnaryKind> match_gate(Editor& editor, ValueId x, const Affine& gate) {
  if (gate.offset != 0.5 || std::fabs(gate.scale) != 0.5) return {};
  for (const Form& form : forms) {
    const std::optional<ValueId> argument = match_unary(editor, gate.value, form.curve);
    if (!argument) continue;
    // Both curves are odd, so a sign may be written inside or outside.
    const auto cubic = multiply(match_cubic(editor, *argument, x), Cubic{2 * gate.scale});
    if (cubic && std::ranges::equal(*cubic, form.argument, is_close)) return form.gelu;
  }
  return {};
}

}  // namespace

Replacement recognize_gelu(Editor& editor, const Node& node) {
  if (!match_float_arithmetic(editor, node)) return {};
  const ValueId result = node.outputs[0];
  const std::optional<Monomial> product = match_monomial(editor, result);
  if (!product) return {};
  for (int i = 0; i < product->count; ++i) {
    const ValueId x = product->factors[i].value;
    const std::optional<ValueId> gate = product->beside(x);
    if (!gate || editor.shape(x) != editor.shape(result)) continue;
    const auto kind = match_gate(editor, x, unwrap_gate(editor, {*gate, product->coefficient}));
    if (kind) return editor.unary(*kind, x);
  }
  return {};
}

}  // namespace ulna::passes
