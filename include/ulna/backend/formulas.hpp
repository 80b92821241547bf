#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include <ulna/export.hpp>
#include <ulna/tensor.hpp>

// The parts of the default integer formulas of docs/numerics.md that back ends share.

namespace ulna {

/// What takes a value in units of `unit` to the scale of `output`.
inline float multiplier_to(const Quantization& output, double unit) {
  return static_cast<float>(unit / output.scale());
}

/// The same for one channel of a product's sums.
inline float product_multiplier(const Quantization& input, const Quantization& weights,
                                const Quantization& output, int64_t channel) {
  return multiplier_to(output, double{input.scale()} * weights.scale(channel));
}

/// The multiplier that turns a sum of `count` values into their mean.
inline float mean_multiplier(const Quantization& input, const Quantization& output, int64_t count) {
  if (count == 0) return 0;
  return static_cast<float>(input.scale() / (double{output.scale()} * static_cast<double>(count)));
}

/// The caller adds the zero point, and clamps.
inline double rescale(int64_t accumulator, float multiplier) {
  return std::rint(static_cast<float>(accumulator) * multiplier);
}

/// The largest element's weight in a quantised softmax. Whole weights sum exactly in any order.
inline constexpr double softmax_unit = 0x1p30;

/// The weight of an element that is `distance` steps below the largest. `step` is beta times the
/// input's scale.
ULNA_API int32_t softmax_weight(double step, int64_t distance);

/// How `op::DynamicQuantize` chooses a quantisation, for every back end.
class DynamicRange {
 public:
  void include(float x) {
    least_ = x < least_ || std::isnan(x) ? x : least_;
    greatest_ = std::max(greatest_, x);
  }
  void include(const DynamicRange& other) {
    include(other.least_);
    include(other.greatest_);
  }

  float scale() const {
    const float step = (greatest_ - least_) / UINT8_MAX;
    return step > 0 ? step : 1;
  }
  uint8_t zero_point() const {
    const float steps = std::rint(-least_ / scale());
    return steps > 0 ? static_cast<uint8_t>(std::min<float>(steps, UINT8_MAX)) : 0;
  }

 private:
  /// NaN once any element is.
  float least_ = 0;
  float greatest_ = 0;
};

}  // namespace ulna
