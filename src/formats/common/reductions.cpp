#include "formats/common/reductions.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace ulna::lower {

Term normalize_locally(Term x, const LocalResponse& response) {
  check_model(response.before >= 0 && response.after >= 0, "the window's size must be positive");
  const int axis = x.axis(response.axis);
  const int64_t extent = x.extent(axis);
  if (x.elements() == 0) return x;

  const int64_t before = std::min(response.before, extent - 1);
  const int64_t after = std::min(response.after, extent - 1);
  const Term squares = (x * x).pad(axis, before, after);
  Term sum = squares.slice(axis, 0, extent);
  for (int64_t shift = 1; shift <= before + after; ++shift) {
    sum = sum + squares.slice(axis, shift, extent);
  }
  const Term base = sum * response.alpha + response.bias;
  // Nearly every model has one of these two powers, and roots cost a fraction of any other.
  if (response.beta != 0.5 && response.beta != 0.75)
    return x * base.apply(BinaryKind::power, -response.beta);
  const Term root = base.apply(UnaryKind::sqrt);
  return x / (response.beta == 0.5 ? root : root * root.apply(UnaryKind::sqrt));
}

Term plain_norm(Term x, Axes axes, int64_t order) {
  const auto total = [axes](Term terms) { return terms.reduce(ReduceKind::sum, axes); };
  if (order == 1) return total(x.apply(UnaryKind::abs));
  if (order == 2) return total(x * x).apply(UnaryKind::sqrt);
  const auto power = static_cast<double>(order);
  return total(x.apply(UnaryKind::abs).apply(BinaryKind::power, power))
      .apply(BinaryKind::power, 1 / power);
}

Term unit_of(Term x, Axes axes) {
  const Term peak = x.apply(UnaryKind::abs).reduce(ReduceKind::maximum, axes);
  return ((peak > 0) & (peak < HUGE_VAL)).select(peak, x.scalar(1));
}

Term norm(Term x, Axes axes, int64_t order) {
  const Term unit = unit_of(x, axes);
  return plain_norm(x / unit, axes, order) * unit;
}

}  // namespace ulna::lower
