#include "formats/common/formulas.hpp"

#include <array>
#include <cmath>

namespace ulna::lower {

Term log1p(Term x) {
  // The quotient makes up for the rounding of the sum.
  const Term sum = x + 1;
  const Term corrected = sum.apply(UnaryKind::log) * (x / (sum - 1));
  return sum.equals(1).select(x, sum.equals(HUGE_VAL).select(sum, corrected));
}

Term expm1(Term x) {
  // Below 0 it is an ELU, and above that `-exp(x) * expm1(-x)`.
  const op::Unary elu{UnaryKind::elu, 1};
  const Term mirrored = x.apply(UnaryKind::negate).apply(elu).apply(UnaryKind::negate);
  return (x > 0).select(mirrored * x.apply(UnaryKind::exp), x.apply(elu));
}

Term log_add_exp(Term a, Term b) {
  // Equal infinities have no difference.
  const Term gap = a.equals(b).select(a.scalar(0), (a - b).apply(UnaryKind::abs));
  return a.apply(BinaryKind::maximum, b) + gap.apply(UnaryKind::negate).apply(UnaryKind::softplus);
}

Term inverse_real_fourier(Term half, Extent length) {
  half = half.pad(-2, 0, length / 2 + 1 - half.extent(-2));
  const Extent mirrored = length - half.extent(-2);
  const Term conjugates =
      half.slice(-2, mirrored, mirrored, -1) * half.constant({2}, std::array{1.0, -1.0});
  return concat({half, conjugates}, -2).apply(op::Fourier{.inverse = true}).slice(-1, 0, 1);
}

}  // namespace ulna::lower
