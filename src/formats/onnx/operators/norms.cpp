#include "formats/onnx/operators/norms.hpp"

#include <cmath>

namespace ulna::onnx {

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

}  // namespace ulna::onnx
