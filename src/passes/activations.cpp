#include <cmath>

#include "passes/match.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

constexpr Bounds relu{.min = 0};
constexpr Bounds relu6{.min = 0, .max = 6};
constexpr op::Unary hard_swish_gate{UnaryKind::hard_sigmoid, 1.0F / 6, 0.5F};

/// Tries a pattern on the operands of a commuting operator, both ways round.
template <class Pattern>
Replacement either_way(const Match<op::Binary>& binary, Pattern pattern) {
  if (!binary) return {};
  const Replacement found = pattern(binary[0], binary[1]);
  return found ? found : pattern(binary[1], binary[0]);
}

/// The `x` of `relu6(x + 3)`.
std::optional<ValueId> match_ramp(Editor& editor, ValueId id) {
  const std::optional<WithScalar> sum = match_with_scalar(editor, id, BinaryKind::add, relu6);
  if (!sum || sum->scalar != 3) return {};
  return sum->value;
}

/// The `x` of `x / 6`.
std::optional<ValueId> match_sixth(Editor& editor, ValueId id) {
  const std::optional<WithScalar> scaling = match_scaling(editor, id);
  if (!scaling || !is_close(scaling->scalar, 1.0 / 6)) return {};
  return scaling->value;
}

/// The `x` of `relu(x)`.
std::optional<ValueId> match_relu(const Editor& editor, ValueId id) {
  const auto clamp = match<op::Clamp>(editor, id);
  if (!clamp || clamp->bounds != relu) return {};
  return clamp[0];
}

/// `x * sigmoid(x)` and `x * hard_sigmoid(x)`.
Replacement gated(Editor& editor, ValueId result) {
  const auto product = match_binary(editor, result, BinaryKind::multiply);
  return either_way(product, [&](ValueId x, ValueId other) -> Replacement {
    const auto gate = match_sole<op::Unary>(editor, other);
    if (!gate || gate[0] != x) return {};
    if (gate->kind == UnaryKind::sigmoid) return editor.unary(UnaryKind::swish, x);
    if (gate->kind != hard_swish_gate.kind || !is_close(gate->alpha, hard_swish_gate.alpha) ||
        gate->beta != hard_swish_gate.beta) {
      return {};
    }
    return editor.unary(UnaryKind::hard_swish, x);
  });
}

/// `relu6(x + 3) / 6` and `x * relu6(x + 3) / 6`.
Replacement ramped(Editor& editor, ValueId result) {
  const std::optional<ValueId> sixfold = match_sixth(editor, result);
  if (!sixfold) return {};
  if (const auto x = match_ramp(editor, *sixfold)) return editor.add(hard_swish_gate, {*x});
  const auto product = match_binary(editor, *sixfold, BinaryKind::multiply);
  return either_way(product, [&](ValueId x, ValueId ramp) -> Replacement {
    if (match_ramp(editor, ramp) != x) return {};
    return editor.unary(UnaryKind::hard_swish, x);
  });
}

ValueId leaky_relu(Editor& editor, ValueId x, double slope) {
  return editor.add(op::Unary{UnaryKind::leaky_relu, static_cast<float>(slope)}, {x});
}

/// `max(x, slope * x)`, and a PReLU with one slope.
Replacement leaky(Editor& editor, ValueId result) {
  if (const auto prelu = match_with_scalar(editor, result, BinaryKind::prelu)) {
    return leaky_relu(editor, prelu->value, prelu->scalar);
  }
  const auto greater = match_binary(editor, result, BinaryKind::maximum);
  return either_way(greater, [&](ValueId x, ValueId other) -> Replacement {
    const std::optional<WithScalar> scaling = match_scaling(editor, other);
    if (!scaling || scaling->value != x || !(scaling->scalar > 0 && scaling->scalar < 1)) return {};
    return leaky_relu(editor, x, scaling->scalar);
  });
}

/// `relu(x) + negated_slopes * relu(-x)`, which is how Keras writes a PReLU.
Replacement two_sided(Editor& editor, ValueId result) {
  const auto sum = match_binary(editor, result, BinaryKind::add);
  return either_way(sum, [&](ValueId positive, ValueId negative) -> Replacement {
    const std::optional<ValueId> x = match_relu(editor, positive);
    if (!x) return {};
    const auto product = match_binary(editor, negative, BinaryKind::multiply);
    return either_way(product, [&](ValueId side, ValueId slopes) -> Replacement {
      const std::optional<ValueId> negated = match_relu(editor, side);
      if (!negated || match_unary(editor, *negated, UnaryKind::negate) != x) return {};
      if (!editor.is_constant(slopes)) return {};
      return editor.binary(BinaryKind::prelu, *x, editor.unary(UnaryKind::negate, slopes));
    });
  });
}

/// The greater or the lesser of a value and a constant.
Replacement limited(Editor& editor, ValueId result) {
  const auto floor = match_with_scalar(editor, result, BinaryKind::maximum);
  if (floor && std::isfinite(floor->scalar))
    return editor.clamp(floor->value, {.min = floor->scalar});
  const auto ceiling = match_with_scalar(editor, result, BinaryKind::minimum);
  if (!ceiling || !std::isfinite(ceiling->scalar)) return {};
  return editor.clamp(ceiling->value, {.max = ceiling->scalar});
}

}  // namespace

Replacement recognize_activation(Editor& editor, const Node& node) {
  const auto* binary = node.as<op::Binary>();
  const ValueId result = node.outputs[0];
  if (!binary || editor.type(result) != DataType::float32) return {};
  for (const auto pattern : {gated, ramped, leaky, two_sided, limited}) {
    if (const Replacement found = pattern(editor, result)) return found;
  }
  return {};
}

Replacement expand_power(Editor& editor, const Node& node) {
  const auto* binary = node.as<op::Binary>();
  if (!binary || binary->kind != BinaryKind::power) return {};
  const auto power = match_with_scalar(editor, node.outputs[0], BinaryKind::power);
  if (!power || (power->scalar != 2 && power->scalar != 3)) return {};
  const ValueId square = editor.binary(BinaryKind::multiply, power->value, power->value);
  return power->scalar == 2 ? square : editor.binary(BinaryKind::multiply, square, power->value);
}

}  // namespace ulna::passes
