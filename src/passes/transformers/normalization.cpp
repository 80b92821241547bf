
#include "passes/rewrites.hpp"
#include "passes/transformers/algebra.hpp"

namespace ulna::passes {
namespace {

constexpr Bounds not_negative{.min = 0};

/// The groups of elements that a statistic is taken over, and whether less their mean.
struct Population {
  ValueId x;
  Axes axes;
  bool centered = false;

  bool operator==(const Population&) const = default;
};

/// `1 / sqrt(mean(population ^ 2) + epsilon)`.
struct InverseSpread {
  Population population;
  float epsilon = 0;
};

// A statistic may be reshaped on its way. Only where it meets the elements again does that matter.

std::optional<Population> match_mean(Editor& editor, ValueId id) {
  id = before_reshape(editor, id);
  const std::optional<WithScalar> scaled = match_scaling(editor, id);
  const auto reduce =
      match<op::Reduce>(editor, scaled ? before_reshape(editor, scaled->value) : id);
  if (!reduce || reduce->kind != (scaled ? ReduceKind::sum : ReduceKind::mean)) return {};
  const Extent count = editor.shape(reduce[0]).elements() / editor.shape(id).elements();
  // A constant factor makes a mean of only one count.
  if (scaled && (count.moves() || !is_close(scaled->scalar * count, 1))) return {};
  return Population{reduce[0], reduce->axes};
}

/// Whether `id` is the mean of `x` along `axes`, shaped to meet it.
bool is_mean_of(Editor& editor, ValueId id, ValueId x, Axes axes) {
  return match_mean(editor, id) == Population{x, axes} &&
         lines_up(editor.shape(id), editor.shape(x), axes);
}

Population population_of(Editor& editor, ValueId id, Axes axes) {
  const auto deviation = match_binary(editor, id, BinaryKind::subtract);
  const bool centered = deviation && is_mean_of(editor, deviation[1], deviation[0], axes);
  return {centered ? deviation[0] : id, axes, centered};
}

std::optional<ValueId> match_square(Editor& editor, ValueId id) {
  const auto power = match_with_scalar(editor, id, BinaryKind::power);
  if (power && power->scalar == 2) return power->value;
  const auto times = match_binary(editor, id, BinaryKind::multiply);
  return times && times[0] == times[1] ? std::optional(times[0]) : std::nullopt;
}

std::optional<Population> match_mean_square(Editor& editor, ValueId id) {
  const std::optional<Population> mean = match_mean(editor, id);
  const std::optional<ValueId> root = mean ? match_square(editor, mean->x) : std::nullopt;
  return root ? std::optional(population_of(editor, *root, mean->axes)) : std::nullopt;
}

/// `mean(x ^ 2) - mean(x) ^ 2`, which may be kept from going negative. Keras centres `x` first.
std::optional<Population> match_one_pass_variance(Editor& editor, ValueId id) {
  id = before_reshape(editor, id);
  const auto floored = match_with_scalar(editor, id, BinaryKind::maximum);
  if (floored && floored->scalar == 0) id = floored->value;
  const auto clamp = match<op::Clamp>(editor, id);
  if (clamp && clamp->bounds == not_negative) id = clamp[0];

  auto difference = match_binary(editor, id, BinaryKind::subtract);
  if (!difference) difference = match_binary(editor, id, BinaryKind::subtract, not_negative);
  if (!difference || editor.shape(difference[0]) != editor.shape(difference[1])) return {};
  const std::optional<Population> population = match_mean_square(editor, difference[0]);
  const std::optional<ValueId> root = match_square(editor, before_reshape(editor, difference[1]));
  const std::optional<Population> mean = root ? match_mean(editor, *root) : std::nullopt;
  if (!mean || population_of(editor, mean->x, mean->axes) != population) return {};
  return Population{population->x, population->axes, true};
}

/// The `v` of a factor that amounts to `1 / sqrt(v)`.
std::optional<ValueId> match_inverse_root(Editor& editor, const Monomial::Factor& factor) {
  const ValueId id = before_reshape(editor, factor.value);
  const auto power = match_with_scalar(editor, id, BinaryKind::power);
  if (power && power->scalar == (factor.inverted ? 0.5 : -0.5)) return power->value;
  return match_unary(editor, id, factor.inverted ? UnaryKind::sqrt : UnaryKind::rsqrt);
}

std::optional<InverseSpread> match_inverse_spread(Editor& editor, const Monomial::Factor& factor) {
  const std::optional<ValueId> squared = match_inverse_root(editor, factor);
  if (!squared) return {};
  const WithScalar variance =
      match_with_scalar(editor, before_reshape(editor, *squared), BinaryKind::add)
          .value_or(WithScalar{*squared, 0});
  std::optional<Population> population = match_mean_square(editor, variance.value);
  if (!population) population = match_one_pass_variance(editor, variance.value);
  if (!population || !(variance.scalar >= 0)) return {};
  if (!lines_up(editor.shape(factor.value), editor.shape(population->x), population->axes))
    return {};
  return InverseSpread{*population, static_cast<float>(variance.scalar)};
}

/// Takes out of `product` the first factor that `accepts` accepts.
template <class Predicate>
bool take_factor(Monomial& product, Predicate accepts) {
  for (int i = 0; i < product.count; ++i) {
    if (!accepts(product.factors[i])) continue;
    product.factors[i] = product.factors[--product.count];
    return true;
  }
  return false;
}

std::optional<InverseSpread> take_inverse_spread(Editor& editor, Monomial& product) {
  std::optional<InverseSpread> spread;
  take_factor(product, [&](const Monomial::Factor& factor) {
    spread = match_inverse_spread(editor, factor);
    return spread.has_value();
  });
  return spread;
}

/// The normalisation, times what is left of a product, in the shape of `result`.
ValueId normalize(Editor& editor, const InverseSpread& spread, const Monomial& rest,
                  ValueId result) {
  const auto& [x, axes, centered] = spread.population;
  ValueId y = editor.add(op::Normalize{axes, spread.epsilon, centered}, {x});
  for (int i = 0; i < rest.count; ++i) {
    const auto [factor, inverted] = rest.factors[i];
    y = editor.binary(inverted ? BinaryKind::divide : BinaryKind::multiply, y, factor);
  }
  if (rest.coefficient != 1) y = editor.binary(BinaryKind::multiply, y, rest.coefficient);
  return editor.broadcast(y, editor.shape(result));
}

/// `(x - mean) * inverse spread`, or the same without the mean.
Replacement as_product(Editor& editor, ValueId result) {
  std::optional<Monomial> product = match_monomial(editor, result);
  if (!product) return {};
  const std::optional<InverseSpread> spread = take_inverse_spread(editor, *product);
  if (!spread) return {};
  const bool has_population = take_factor(*product, [&](const Monomial::Factor& factor) {
    return !factor.inverted &&
           population_of(editor, factor.value, spread->population.axes) == spread->population;
  });
  return has_population ? Replacement(normalize(editor, *spread, *product, result)) : std::nullopt;
}

/// `scaled + sign * shift` as `x * gain - mean * gain`, where `gain` has the inverse spread in it.
Replacement as_difference(Editor& editor, ValueId scaled, ValueId shift, double sign) {
  const auto times = match_binary(editor, scaled, BinaryKind::multiply);
  if (!times) return {};
  for (const auto& [x, gain] : {std::pair(times[0], times[1]), std::pair(times[1], times[0])}) {
    std::optional<Monomial> rest = match_monomial(editor, gain);
    const auto spread = rest ? take_inverse_spread(editor, *rest) : std::nullopt;
    if (!spread || spread->population != Population{x, spread->population.axes, true}) continue;
    const std::optional<Monomial> offset = match_monomial(editor, shift);
    const auto mean = offset && offset->coefficient == -sign ? offset->beside(gain) : std::nullopt;
    if (mean && is_mean_of(editor, *mean, x, spread->population.axes)) {
      return normalize(editor, *spread, *rest, scaled);
    }
  }
  return {};
}

double sign_of(BinaryKind kind) {
  return kind == BinaryKind::add ? 1 : -1;
}

/// `x * gain + (bias - mean * gain)`, as Keras writes it, with or without the bias.
Replacement as_sum(Editor& editor, const Match<op::Binary>& sum) {
  if (const auto y = as_difference(editor, sum[0], sum[1], sign_of(sum->kind))) return y;
  if (sum->kind != BinaryKind::add) return {};
  for (const BinaryKind kind : {BinaryKind::add, BinaryKind::subtract}) {
    const auto shift = match_binary(editor, sum[1], kind);
    if (!shift) continue;
    const size_t bias = kind == BinaryKind::add && editor.is_constant(shift[1]) ? 1 : 0;
    const Replacement y = as_difference(editor, sum[0], shift[1 - bias], sign_of(kind));
    if (y) return editor.binary(BinaryKind::add, *y, shift[bias]);
  }
  return {};
}

}  // namespace

Replacement recognize_normalization(Editor& editor, const Node& node) {
  const auto binary = match_float_arithmetic(editor, node);
  if (!binary) return {};
  const ValueId result = node.outputs[0];
  switch (binary->kind) {
    case BinaryKind::multiply:
    case BinaryKind::divide: return as_product(editor, result);
    case BinaryKind::add:
    case BinaryKind::subtract: {
      const Replacement y = as_sum(editor, binary);
      return y ? Replacement(editor.broadcast(*y, editor.shape(result))) : std::nullopt;
    }
    default: return {};
  }
}

Replacement fold_into_normalization(Editor& editor, const Node& node) {
  const auto binary = match_float_arithmetic(editor, node);
  if (!binary || (binary->kind != BinaryKind::multiply && binary->kind != BinaryKind::add))
    return {};
  const auto [normalized, constant] = constant_last(editor, node);
  const auto norm = match_sole<op::Normalize>(editor, normalized);
  if (!norm || !editor.is_constant(constant)) return {};
  if (editor.shape(norm[0]) != editor.shape(node.outputs[0])) return {};

  ValueIds inputs = norm.node().inputs;
  const size_t position = binary->kind == BinaryKind::multiply ? 1 : 2;
  if (inputs.size() > position) return {};
  if (inputs.size() < position) {
    inputs.push_back(editor.broadcast(editor.scalar_like(constant, 1), editor.shape(constant)));
  }
  inputs.push_back(constant);
  return editor.add(*norm, std::move(inputs));
}

}  // namespace ulna::passes
