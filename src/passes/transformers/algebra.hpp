#pragma once

#include <array>
#include <optional>

#include "passes/match.hpp"

// Reads arithmetic by what it amounts to, because every exporter orders and brackets it
// differently.

namespace ulna::passes {

/// How far back a pattern looks. It keeps the matching of a long chain linear.
inline constexpr int max_pattern_depth = 8;

/// `scale * value + offset`.
struct Affine {
  ValueId value;
  double scale = 1;
  double offset = 0;
};

/// The one node that computes `id`, if it negates, or does arithmetic with a one-element constant.
std::optional<Affine> match_affine(Editor& editor, ValueId id);

/// A constant times up to three values or their reciprocals.
struct Monomial {
  struct Factor {
    ValueId value{};
    bool inverted = false;
  };

  double coefficient = 1;
  std::array<Factor, 3> factors{};
  int count = 0;

  /// If this is `factor` times one other value, that value.
  std::optional<ValueId> beside(ValueId factor) const;
};

/// `id` as a monomial, unless it has too many factors. What has several readers is one factor.
std::optional<Monomial> match_monomial(Editor& editor, ValueId id);

/// What `id` is a reshape of, or else itself.
ValueId before_reshape(const Editor& editor, ValueId id);

/// Whether a value of shape `statistic` meets each element of `x` that reducing `axes` took it
/// from.
bool lines_up(const Extents& statistic, const Extents& x, Axes axes);

/// The `Binary` that `node` is, if it is float32 and has no bounds.
Match<op::Binary> match_float_arithmetic(const Editor& editor, const Node& node);

}  // namespace ulna::passes
