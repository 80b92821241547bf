#include <algorithm>
#include <cmath>

#include "formats/common/accumulator.hpp"
#include "formats/onnx/operators/products.hpp"

// A channel's result is `(sum + bias) * unit`, where its unit is the input's scale times its
// weights'. The accumulator can add only a whole number of units, so a bias comes in two parts.

namespace ulna::onnx {
namespace {

/// Keeps any sum times a unit or a multiplier finite in float32.
constexpr double largest_factor = 0x1p64;

double largest_unit(const Product& product) {
  return double{product.input.quantization().scale()} *
         std::ranges::max(product.weights.quantization().scales());
}

class IntegerProduct {
 public:
  IntegerProduct(const Op& op, const Product& product)
      : op_(op), product_(product), accumulator_(op, product.input, product.weights) {
    if (product.bias) accumulator_.check_bias(product.bias);
    if (product.bias && product.bias.is_constant()) split_bias();
  }

  /// Empty unless that is within one step.
  Term to_bytes(const Encoding& target) {
    const double step = target.quantization.scale();
    if (largest_unit(product_) / step > largest_factor) return {};
    if (parts_.empty()) {
      if (product_.bias && !is_in_units()) return {};
      return accumulator_.rescaled(stored_bias(), target);
    }
    std::vector<int64_t> dead;
    for (int64_t channel = 0; channel < accumulator_.channels(); ++channel) {
      const auto [units, rest] = parts_[channel];
      const bool is_near = std::abs(rest) <= step / 2;
      if (is_near && accumulator_.holds(channel, units)) continue;
      if (is_dead(channel, step)) {
        dead.push_back(channel);
      } else if (!is_near) {
        return {};
      }
    }
    if (!dead.empty()) return with_dead_channels(dead, target);
    return accumulator_.rescaled(whole_units(parts_), target);
  }

  Term to_floats() {
    if (parts_.empty()) {
      if (!product_.bias || is_in_units()) return scaled(accumulator_.sums(stored_bias()));
      return scaled(accumulator_.sums()) + real(product_.bias);
    }
    std::vector<Parts> parts = parts_;
    std::vector<double> rests;
    for (int64_t channel = 0; channel < accumulator_.channels(); ++channel) {
      // No sum can cancel so large a bias, so it loses nothing in floats, and widens nothing there.
      const double units = parts[channel].units;
      if (!accumulator_.holds(channel, units) &&
          std::abs(units) > 2 * accumulator_.limit(channel)) {
        parts[channel] = {0, real_bias(channel)};
      }
      rests.push_back(parts[channel].rest);
    }
    const Term result = scaled(accumulator_.sums(whole_units(parts)));
    if (std::ranges::all_of(rests, [](double rest) { return rest == 0; })) return result;
    return result + result.constant({std::ssize(rests)}, rests);
  }

 private:
  /// One channel's bias.
  struct Parts {
    double units;
    double rest;
  };

  Term list(DataType type, std::span<const double> values) const {
    const Term x = product_.input;
    return x.with(x.builder().reals({type, {std::ssize(values)}}, values));
  }

  double unit(int64_t channel) const {
    return double{product_.input.quantization().scale()} *
           product_.weights.quantization().scale(channel);
  }

  double real_bias(int64_t channel) const {
    return parts_[channel].units * unit(channel) + parts_[channel].rest;
  }

  /// Whether a channel's stored bias counts its units, as quantisers write it.
  bool is_in_units(int64_t channel) const {
    const Quantization& quantization = product_.bias.quantization();
    return product_.bias.type() == DataType::int32 && quantization &&
           quantization.scale(channel) == static_cast<float>(unit(channel)) &&
           quantization.zero_point(channel) == 0;
  }

  bool is_in_units() const {
    const size_t count = std::max(product_.bias.quantization().scales().size(),
                                  product_.weights.quantization().scales().size());
    for (size_t channel = 0; channel < count; ++channel) {
      if (!is_in_units(channel)) return false;
    }
    return true;
  }

  Term stored_bias() const { return product_.bias ? product_.bias.relabel({}) : Term(); }

  void split_bias() {
    const Quantization& quantization = product_.bias.quantization();
    const std::vector<double> stored = product_.bias.read_reals();
    parts_ = product_.bias.context().workspace<Parts>(stored.size());
    for (int64_t channel = 0; channel < std::ssize(stored); ++channel) {
      const double bias =
          (stored[channel] - quantization.zero_point(channel)) * quantization.scale(channel);
      const double units = std::nearbyint(bias / unit(channel));
      if (is_in_units(channel)) {
        parts_[channel] = {stored[channel], 0};
      } else if (std::abs(units) < 0x1p53) {
        parts_[channel] = {units, bias - units * unit(channel)};
      } else {
        parts_[channel] = {0, bias};
      }
    }
  }

  Term whole_units(std::span<const Parts> parts) const {
    std::vector<double> units(parts.size());
    std::ranges::transform(parts, units.begin(), &Parts::units);
    const auto is_narrow = [](double count) { return count >= INT32_MIN && count <= INT32_MAX; };
    const DataType type = std::ranges::all_of(units, is_narrow) ? DataType::int32 : DataType::int64;
    return list(type, units);
  }

  Term scaled(Term sums) const {
    std::vector<double> units(product_.weights.quantization().scales().size());
    for (int64_t channel = 0; channel < std::ssize(units); ++channel)
      units[channel] = unit(channel);
    const Term steps = sums.cast(DataType::float32);
    return steps * steps.constant({std::ssize(units)}, units);
  }

  /// An 8-bit result this many steps from 0 saturates, whatever its zero point.
  static constexpr double saturating = 256;
  /// A dead channel's units in each step of the result.
  static constexpr double dead_units = 256;

  float dead_scale(double step) const {
    return static_cast<float>(step / dead_units / product_.input.quantization().scale());
  }

  /// Whether the bias alone gives the result: no input moves it by a quarter of a step, or out of
  /// saturation. Folding a batch norm leaves such channels, with tiny units and so a huge bias.
  bool is_dead(int64_t channel, double step) {
    const double bias = std::abs(real_bias(channel)) / step;
    if (std::isnan(bias) || !product_.weights.is_constant() || !std::isnormal(dead_scale(step))) {
      return false;
    }
    const double swing = accumulator_.limit(channel) * unit(channel) / step;
    return swing <= 0.25 || bias - swing >= saturating;
  }

  /// Gives those channels weights of zero and units that suit their bias, so the layer stays whole.
  Term with_dead_channels(std::span<const int64_t> dead, const Encoding& target) const {
    const Term weights = product_.weights;
    const double step = target.quantization.scale();
    std::vector<float> scales;
    std::vector<int32_t> zero_points;
    for (int64_t channel = 0; channel < accumulator_.channels(); ++channel) {
      scales.push_back(weights.quantization().scale(channel));
      zero_points.push_back(weights.quantization().zero_point(channel));
    }
    std::vector<Parts> parts = parts_;
    std::vector<double> flags(parts.size());
    for (const int64_t channel : dead) {
      const double steps = std::clamp(real_bias(channel) / step, -saturating, saturating);
      parts[channel] = {std::nearbyint(steps * dead_units), 0};
      scales[channel] = dead_scale(step);
      flags[channel] = 1;
    }
    const auto by_channel = [&](DataType type, const std::vector<double>& values) {
      return list(type, values).along(product_.channel_axis, weights.rank());
    };
    const Term zeros = by_channel(weights.type(), {zero_points.begin(), zero_points.end()});
    const Term cleared = by_channel(DataType::boolean, flags)
                             .select(zeros, weights.relabel({}))
                             .relabel({scales, zero_points, product_.channel_axis});
    lower::Accumulator accumulator(op_, product_.input, cleared);
    return accumulator.rescaled(whole_units(parts), target);
  }

  const Op& op_;
  const Product& product_;
  lower::Accumulator accumulator_;
  /// Empty unless the bias is a constant.
  std::vector<Parts> parts_;
};

}  // namespace

bool has_integer_form(const Product& product) {
  const Quantization& input = product.input.quantization();
  const Quantization& weights = product.weights.quantization();
  return input && !input.per_channel() && is_8_bit(product.input.type()) && weights &&
         (!weights.per_channel() || weights.axis() == product.channel_axis) &&
         is_8_bit(product.weights.type()) && largest_unit(product) <= largest_factor;
}

Term apply_integer_product(const Op& op, const Product& product,
                           const std::optional<Encoding>& target) {
  IntegerProduct integers(op, product);
  const Term bytes = target && is_8_bit(target->type) ? integers.to_bytes(*target) : Term();
  return bytes ? bytes : integers.to_floats();
}

}  // namespace ulna::onnx
