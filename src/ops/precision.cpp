#include "ops/precision.hpp"

#include <algorithm>
#include <cfloat>

#include <ulna/backend/formulas.hpp>

#include "base/data_type.hpp"

namespace ulna {

double reach_of(const Encoding& encoding) {
  const double zero_point = encoding.quantization.zero_point();
  return std::max(highest_value(encoding.type) - zero_point,
                  zero_point - lowest_value(encoding.type));
}

bool is_precise(BinaryKind kind, const Encoding& a, const Encoding& b, const Encoding& result) {
  const double step = result.quantization.scale();
  const double a_scale = a.quantization.scale();
  const double b_scale = b.quantization.scale();
  // A product's error is relative to the result, so it needs only a multiplier that is finite.
  if (kind == BinaryKind::multiply) return a_scale * b_scale / step <= FLT_MAX;
  // A sum's terms may cancel, and leave the two roundings of each, of 2^-24 of its size.
  return (reach_of(a) * a_scale + reach_of(b) * b_scale) / step <= 0x1p21;
}

bool is_precise_softmax(Extent length, const Encoding& result) {
  // Each weight is off by up to a half. That moves its own result, and through the sum all others.
  const double own = 1 / double{result.quantization.scale()};
  const double longest = (softmax_unit - own) / std::min(own, reach_of(result));
  return longest >= 0 && length <= static_cast<int64_t>(std::min(longest, 0x1p62));
}

}  // namespace ulna
