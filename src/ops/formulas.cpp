#include <ulna/backend/formulas.hpp>

#include "ops/support/portable_math.hpp"

namespace ulna {

int32_t softmax_weight(double step, int64_t distance) {
  const double exponent = -step * static_cast<double>(distance);
  return static_cast<int32_t>(std::rint(portable::exp(exponent) * softmax_unit));
}

}  // namespace ulna
