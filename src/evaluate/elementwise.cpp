#include <algorithm>
#include <array>
#include <cmath>

#include "evaluate/dynamic_range.hpp"
#include "evaluate/elements.hpp"
#include "evaluate/fixed_point/fixed_point.hpp"
#include "evaluate/formulas.hpp"
#include "evaluate/operators.hpp"
#include "evaluate/scalar.hpp"
#include "evaluate/strided.hpp"

namespace ulna::evaluation {
namespace {

/// Reads part of a run of a broadcast operand, whose step is 0 or 1.
template <class Wide>
void load_run(const Tensor& tensor, Run run, int64_t skipped, std::span<Wide> values) {
  if (run.step != 0) return load(tensor, run.first + skipped, values);
  load(tensor, run.first, values.first(1));
  std::ranges::fill(values.subspan(1), values[0]);
}

/// Writes `function(a, b)` for each pair of broadcast elements.
template <class Wide, class Function>
void map_pairs(Tensors in, const Tensor& output, Function function) {
  const Shape& shape = output.shape();
  std::array<Wide, chunk_size> a;
  std::array<Wide, chunk_size> b;
  int64_t written = 0;
  const auto map_run = [&](int64_t length, Run a_run, Run b_run) {
    for (int64_t done = 0; done < length; done += chunk_size) {
      const int64_t count = std::min(chunk_size, length - done);
      load_run(in[0], a_run, done, std::span(a.data(), count));
      load_run(in[1], b_run, done, std::span(b.data(), count));
      for (int64_t i = 0; i < count; ++i) a[i] = function(a[i], b[i]);
      store(output, written, std::span(a.data(), count));
      written += count;
    }
  };
  for_each_run(shape, broadcast_strides(in[0].shape(), shape),
               broadcast_strides(in[1].shape(), shape), map_run);
}

void quantized_sum(const op::Binary& op, Tensors in, const Tensor& output) {
  const bool subtracts = op.kind == BinaryKind::subtract;
  if (op.rounding != Rounding::nearest_even) {
    const auto exact = fixed_point::Addition::of(in[0].info(), in[1].info(), output.info());
    return map_pairs<double>(in, output, [&](double a, double b) {
      const auto x = static_cast<int32_t>(a);
      const auto y = static_cast<int32_t>(b);
      return static_cast<double>(subtracts ? exact.subtract(x, y) : exact.add(x, y));
    });
  }
  const float a_multiplier = multiplier_to(output.quantization(), in[0].quantization().scale());
  const float b_multiplier = multiplier_to(output.quantization(), in[1].quantization().scale());
  const double a_zero = in[0].quantization().zero_point();
  const double b_zero = in[1].quantization().zero_point();
  const double zero_point = output.quantization().zero_point();
  map_pairs<double>(in, output, [&](double a, double b) {
    const float x = static_cast<float>(a - a_zero) * a_multiplier;
    const float y = static_cast<float>(b - b_zero) * b_multiplier;
    return std::rint(subtracts ? x - y : x + y) + zero_point;
  });
}

void quantized_product(const op::Binary& op, Tensors in, const Tensor& output) {
  if (op.rounding != Rounding::nearest_even) {
    const auto exact = fixed_point::Multiplication::of(in[0].info(), in[1].info(), output.info());
    return map_pairs<double>(in, output, [&](double a, double b) {
      return static_cast<double>(exact(static_cast<int64_t>(a), static_cast<int64_t>(b)));
    });
  }
  const double unit = double{in[0].quantization().scale()} * in[1].quantization().scale();
  const float multiplier = multiplier_to(output.quantization(), unit);
  const double a_zero = in[0].quantization().zero_point();
  const double b_zero = in[1].quantization().zero_point();
  const double zero_point = output.quantization().zero_point();
  map_pairs<double>(in, output, [&](double a, double b) {
    return rescale(static_cast<int64_t>((a - a_zero) * (b - b_zero)), multiplier) + zero_point;
  });
}

/// The nearest value of an integer type.
template <class Wide>
Wide saturated(double bound, DataType type) {
  if constexpr (std::is_integral_v<Wide>) {
    // Storing saturates, except that it makes a negative number `true`.
    const double above_lowest = std::max(bound, lowest_value(type));
    std::array<std::byte, sizeof(Wide)> stored{};
    int64_t value = 0;
    store_elements(type, std::span(&above_lowest, 1), stored.data());
    load_elements(type, stored.data(), std::span(&value, 1));
    return static_cast<Wide>(value);
  } else {
    return bound;
  }
}

/// Gives the scale and zero point of each element of a tensor, in order.
class Channels {
 public:
  struct Channel {
    float scale;
    int32_t zero_point;
  };

  explicit Channels(const TensorInfo& info)
      : scales_(info.quantization.scales()),
        zero_points_(info.quantization.zero_points()),
        length_(info.shape.elements(info.quantization.axis() + 1, info.shape.rank())) {}

  Channel next() {
    if (taken_ == length_) {
      taken_ = 0;
      if (++channel_ == scales_.size()) channel_ = 0;
    }
    ++taken_;
    return {scales_[channel_], zero_points_[channel_]};
  }

 private:
  std::span<const float> scales_;
  std::span<const int32_t> zero_points_;
  /// How many neighbours share a channel.
  int64_t length_;
  int64_t taken_ = 0;
  size_t channel_ = 0;
};

}  // namespace

void compute(const op::Unary& op, Tensors in, Tensors out) {
  const DataType type = in[0].type();
  if (is_float(type)) {
    map_elements<double>(in[0], out[0], [&](double x) { return apply_unary(op, x); });
  } else {
    map_elements<int64_t>(in[0], out[0], [&](int64_t x) { return apply_unary(op, x, type); });
  }
}

void compute(const op::Binary& op, Tensors in, Tensors out) {
  if (in[0].quantization() && op.kind <= BinaryKind::multiply) {
    const bool multiplies = op.kind == BinaryKind::multiply;
    return multiplies ? quantized_product(op, in, out[0]) : quantized_sum(op, in, out[0]);
  }
  // Scaling weights is most of the work of loading a model, and worth a loop of its own.
  if (is_float(in[0].type()) && op.kind == BinaryKind::multiply) {
    return map_pairs<double>(in, out[0], [](double a, double b) { return a * b; });
  }
  visit_wide(in[0].type(), [&]<class Wide>(Wide) {
    map_pairs<Wide>(in, out[0], [&](Wide a, Wide b) { return apply_binary(op.kind, a, b); });
  });
}

void compute(const op::Clamp& op, Tensors in, Tensors out) {
  visit_wide(in[0].type(), [&]<class Wide>(Wide) {
    const Wide min = saturated<Wide>(op.bounds.min, in[0].type());
    const Wide max = saturated<Wide>(op.bounds.max, in[0].type());
    map_elements<Wide>(in[0], out[0], [&](Wide x) { return std::clamp(x, min, max); });
  });
}

void compute(const op::Cast& /*op*/, Tensors in, Tensors out) {
  // Integers wrap into integers. Doubles would saturate, and lose the low bits of large ones.
  const bool unsigned_to_float = in[0].type() == DataType::uint64 && is_float(out[0].type());
  if (is_float(in[0].type()) || unsigned_to_float) {
    map_elements<double>(in[0], out[0], [](double x) { return x; });
  } else {
    map_elements<int64_t>(in[0], out[0], [](int64_t x) { return x; });
  }
}

void compute(const op::Quantize& op, Tensors in, Tensors out) {
  Channels channels(out[0].info());
  map_elements<double>(in[0], out[0], [&](double x) -> double {
    const auto [scale, zero_point] = channels.next();
    const float steps = static_cast<float>(x) / scale;
    if (std::isnan(steps)) return zero_point;
    const double whole =
        op.rounding == Rounding::nearest_even ? std::rint(steps) : std::round(steps);
    return whole + zero_point;
  });
}

void compute(const op::Dequantize& /*op*/, Tensors in, Tensors out) {
  Channels channels(in[0].info());
  map_elements<double>(in[0], out[0], [&](double x) -> double {
    const auto [scale, zero_point] = channels.next();
    return static_cast<float>(x - zero_point) * scale;
  });
}

void compute(const op::DynamicQuantize& /*op*/, Tensors in, Tensors out) {
  DynamicRange range;
  for (const float x : in[0].values<float>()) range.include(x);
  const float scale = out[1].mutable_values<float>()[0] = range.scale();
  const uint8_t zero_point = out[2].mutable_values<uint8_t>()[0] = range.zero_point();
  map_elements<double>(in[0], out[0], [&](double x) -> double {
    const float steps = static_cast<float>(x) / scale;
    return (std::isnan(steps) ? 0 : std::rint(steps)) + zero_point;
  });
}

void compute(const op::Rescale& op, Tensors in, Tensors out) {
  const int64_t input_zero = in[0].quantization().zero_point();
  const double zero_point = out[0].quantization().zero_point();
  if (op.rounding != Rounding::nearest_even) {
    const auto exact = fixed_point::tensor_rescale(op.rounding, in[0].info(), out[0].info());
    return map_elements<int64_t>(in[0], out[0],
                                 [&](int64_t x) { return exact(x - input_zero) + zero_point; });
  }
  // A float's 24 bits can't tell the steps of a 32-bit result apart.
  if (size_of(out[0].type()) > 2) {
    const double ratio = double{in[0].quantization().scale()} / out[0].quantization().scale();
    return map_elements<int64_t>(in[0], out[0], [&](int64_t x) {
      return std::rint(static_cast<double>(x - input_zero) * ratio) + zero_point;
    });
  }
  const float multiplier = multiplier_to(out[0].quantization(), in[0].quantization().scale());
  map_elements<int64_t>(
      in[0], out[0], [&](int64_t x) { return rescale(x - input_zero, multiplier) + zero_point; });
}

}  // namespace ulna::evaluation
