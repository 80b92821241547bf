#include <algorithm>
#include <cmath>

#include <ulna/compare.hpp>

#include "base/data_type.hpp"
#include "base/tensor_info.hpp"

namespace ulna {
namespace {

std::vector<double> stored_values(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  load_elements(tensor.type(), tensor.bytes().data(), values);
  return values;
}

double usual_tolerance(DataType type) {
  if (!is_float(type)) return 0;
  return size_of(type) == 2 ? 2e-2 : 1e-4;
}

}  // namespace

Difference difference(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  constexpr Difference unrelated{HUGE_VAL, HUGE_VAL, false};
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) return unrelated;
  if (std::ranges::equal(actual.bytes(), expected.bytes())) return {};
  if (actual.type() == DataType::string) {
    const bool same =
        std::ranges::equal(actual.values<std::string_view>(), expected.values<std::string_view>());
    return same ? Difference{} : unrelated;
  }
  if (actual.type() == DataType::complex64) {
    const TensorInfo parts{DataType::float32, {2 * std::ssize(actual)}};
    return difference(Tensor::borrow(parts, actual.bytes()),
                      Tensor::borrow(parts, expected.bytes()), tolerance);
  }

  const std::vector<double> own = stored_values(actual);
  const std::vector<double> wanted = stored_values(expected);
  // An expected tensor from a file has no quantisation of its own.
  const Quantization& quantization = actual.quantization();
  const ChannelOf channel_of(actual.info());
  // A double can't tell all wide integers apart, but their bytes differ.
  Difference result{.largest = is_float(actual.type()) ? 0.0 : 1.0};
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < std::ssize(own); ++i) {
    if (!std::isfinite(own[i]) || !std::isfinite(wanted[i])) {
      if (own[i] == wanted[i] || (std::isnan(own[i]) && std::isnan(wanted[i]))) continue;
      return unrelated;
    }
    const double scale = quantization.scale(channel_of(i));
    const double distance = std::abs(own[i] - wanted[i]);
    const double real = (wanted[i] - quantization.zero_point(channel_of(i))) * scale;
    result.largest = std::max(result.largest, distance);
    error += distance * scale * distance * scale;
    norm += real * real;
  }
  result.relative = std::sqrt(error / (norm > 0 ? norm : 1));
  const double allowed = tolerance.relative.value_or(usual_tolerance(actual.type()));
  result.agrees = is_float(actual.type()) ? result.relative <= allowed
                                          : result.largest <= tolerance.steps ||
                                                (allowed > 0 && result.relative <= allowed);
  return result;
}

}  // namespace ulna
