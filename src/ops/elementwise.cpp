#include <algorithm>
#include <array>
#include <cmath>

#include <ulna/backend/formulas.hpp>
#include <ulna/backend/ops/elementwise.hpp>

#include "base/tensor_info.hpp"
#include "ops/definition.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/support/scalar.hpp"
#include "ops/support/strided.hpp"

namespace ulna::op {
namespace {

bool takes(UnaryKind kind, DataType type) {
  if (kind == UnaryKind::bitwise_not) return !is_float(type);
  return kind < UnaryKind::bitwise_not ? type != DataType::boolean : is_float(type);
}

bool takes(BinaryKind kind, DataType type) {
  if (kind < BinaryKind::atan2) return type != DataType::boolean;
  if (kind == BinaryKind::atan2) return is_float(type);
  if (kind < BinaryKind::shift_left) return !is_float(type);
  return is_comparison(kind) || is_integer(type);
}

ValueInfo quantized_binary(BinaryKind kind, const Inputs& in, const Extents& shape) {
  if (kind == BinaryKind::minimum || kind == BinaryKind::maximum) {
    check_same_encoding(in[0], in[1]);
    check_not_per_channel(in[0]);
    return in[0].with(shape);
  }
  check_supported(kind <= BinaryKind::multiply, "is not implemented for quantised {}", in[0].type);
  check_activation(in[1]);
  ValueInfo result = requantized(in, shape);
  const double a = in[0].quantization.scale();
  const double b = in[1].quantization.scale();
  // A sum's terms must be finite too, or two infinities could cancel.
  check_multiplier(kind == BinaryKind::multiply ? a * b : std::max(a, b) * 0x1p16, result);
  return result;
}

/// Reads part of a run of a broadcast operand, whose step is 0 or 1.
template <class Wide>
void load_run(const Context& context, const Tensor& tensor, Run run, int64_t skipped,
              std::span<Wide> values) {
  if (run.step != 0) return load(context, tensor, run.first + skipped, values);
  load(context, tensor, run.first, values.first(1));
  std::ranges::fill(values.subspan(1), values[0]);
}

/// Writes `function(a, b)` for each pair of broadcast elements.
template <class Wide, class Function>
void map_pairs(const Context& context, Tensors in, const Tensor& output, Function function) {
  const Shape& shape = output.shape();
  std::array<Wide, chunk_size> a;
  std::array<Wide, chunk_size> b;
  int64_t written = 0;
  const auto map_run = [&](int64_t length, Run a_run, Run b_run) {
    for (int64_t done = 0; done < length; done += chunk_size) {
      const int64_t count = std::min(chunk_size, length - done);
      load_run(context, in[0], a_run, done, std::span(a.data(), count));
      load_run(context, in[1], b_run, done, std::span(b.data(), count));
      for (int64_t i = 0; i < count; ++i) a[i] = function(a[i], b[i]);
      store(context, output, written, std::span(a.data(), count));
      written += count;
    }
  };
  for_each_run(shape, broadcast_strides(in[0].shape(), shape),
               broadcast_strides(in[1].shape(), shape), map_run);
}

void quantized_sum(const Context& context, const Binary& op, Tensors in, const Tensor& output) {
  const bool subtracts = op.kind == BinaryKind::subtract;
  if (op.rounding != Rounding::nearest_even) {
    const auto exact = fixed_point::Addition::of(in[0].info(), in[1].info(), output.info());
    return map_pairs<double>(context, in, output, [&](double a, double b) {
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
  map_pairs<double>(context, in, output, [&](double a, double b) {
    const float x = static_cast<float>(a - a_zero) * a_multiplier;
    const float y = static_cast<float>(b - b_zero) * b_multiplier;
    return std::rint(subtracts ? x - y : x + y) + zero_point;
  });
}

void quantized_product(const Context& context, const Binary& op, Tensors in, const Tensor& output) {
  if (op.rounding != Rounding::nearest_even) {
    const auto exact = fixed_point::Multiplication::of(in[0].info(), in[1].info(), output.info());
    return map_pairs<double>(context, in, output, [&](double a, double b) {
      return static_cast<double>(exact(static_cast<int64_t>(a), static_cast<int64_t>(b)));
    });
  }
  const double unit = double{in[0].quantization().scale()} * in[1].quantization().scale();
  const float multiplier = multiplier_to(output.quantization(), unit);
  const double a_zero = in[0].quantization().zero_point();
  const double b_zero = in[1].quantization().zero_point();
  const double zero_point = output.quantization().zero_point();
  map_pairs<double>(context, in, output, [&](double a, double b) {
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

}  // namespace

Results infer(const Unary& op, const Inputs& in) {
  in.expect(1);
  check_not_quantized(in[0]);
  check_type(in[0], takes(op.kind, in[0].type));
  return {in[0]};
}

void evaluate(const Context& context, const Unary& op, Tensors in, Tensors out) {
  const DataType type = in[0].type();
  if (is_float(type)) {
    map_elements<double>(context, in[0], out[0], [&](double x) { return apply_unary(op, x); });
  } else {
    map_elements<int64_t>(context, in[0], out[0],
                          [&](int64_t x) { return apply_unary(op, x, type); });
  }
}

std::string title(const Unary& op) {
  return std::string(name_of(op.kind));
}

Results infer(const Binary& op, const Inputs& in) {
  in.expect(2);
  check_same_type(in[0], in[1]);
  check_type(in[0], takes(op.kind, in[0].type));
  ValueInfo result{is_comparison(op.kind) ? DataType::boolean : in[0].type,
                   broadcast_shapes(in[0].shape, in[1].shape)};
  if (in[0].quantization || in[1].quantization)
    result = quantized_binary(op.kind, in, result.shape);
  check_bounds(op.bounds, result.type);
  return {result};
}

void evaluate(const Context& context, const Binary& op, Tensors in, Tensors out) {
  if (in[0].quantization() && op.kind <= BinaryKind::multiply) {
    const bool multiplies = op.kind == BinaryKind::multiply;
    return multiplies ? quantized_product(context, op, in, out[0])
                      : quantized_sum(context, op, in, out[0]);
  }
  // Scaling weights is most of the work of loading a model, and worth a loop of its own.
  if (is_float(in[0].type()) && op.kind == BinaryKind::multiply) {
    return map_pairs<double>(context, in, out[0], [](double a, double b) { return a * b; });
  }
  visit_wide(in[0].type(), [&]<class Wide>(Wide) {
    map_pairs<Wide>(context, in, out[0],
                    [&](Wide a, Wide b) { return apply_binary(op.kind, a, b); });
  });
}

std::string title(const Binary& op) {
  return std::string(name_of(op.kind));
}

Results infer(const Select& /*op*/, const Inputs& in) {
  in.expect(3);
  check_model(in[0].type == DataType::boolean, "condition {} should be boolean", in[0]);
  check_same_encoding(in[1], in[2]);
  check_not_per_channel(in[1]);
  const Extents shape = broadcast_shapes(in[0].shape, broadcast_shapes(in[1].shape, in[2].shape));
  return {in[1].with(shape)};
}

void evaluate(const Context& /*context*/, const Select& /*op*/, Tensors in, Tensors out) {
  const Shape& shape = out[0].shape();
  Cursor conditions = Cursor::broadcast(in[0].shape(), shape);
  Cursor if_true = Cursor::broadcast(in[1].shape(), shape);
  Cursor if_false = Cursor::broadcast(in[2].shape(), shape);
  Appender appender(out[0]);
  for (int64_t left = count_of(out[0]); left > 0; --left) {
    const bool condition = in[0].bytes()[conditions.next()] != std::byte{0};
    const int64_t a = if_true.next();
    const int64_t b = if_false.next();
    appender.append(condition ? in[1] : in[2], condition ? a : b);
  }
}

Results infer(const Clamp& op, const Inputs& in) {
  in.expect(1);
  check_bounds(op.bounds, in[0].type);
  return {in[0]};
}

void evaluate(const Context& context, const Clamp& op, Tensors in, Tensors out) {
  visit_wide(in[0].type(), [&]<class Wide>(Wide) {
    const Wide min = saturated<Wide>(op.bounds.min, in[0].type());
    const Wide max = saturated<Wide>(op.bounds.max, in[0].type());
    map_elements<Wide>(context, in[0], out[0], [&](Wide x) { return std::clamp(x, min, max); });
  });
}

Results infer(const Cast& /*op*/, const Inputs& in) {
  in.expect(1);
  const ValueInfo result = in.encoded(in[0].shape, {in[0].type});
  check_not_quantized(result);
  return {result};
}

void evaluate(const Context& context, const Cast& /*op*/, Tensors in, Tensors out) {
  // Integers wrap into integers. Doubles would saturate, and lose the low bits of large ones.
  const bool unsigned_to_float = in[0].type() == DataType::uint64 && is_float(out[0].type());
  if (is_float(in[0].type()) || unsigned_to_float) {
    map_elements<double>(context, in[0], out[0], [](double x) { return x; });
  } else {
    map_elements<int64_t>(context, in[0], out[0], [](int64_t x) { return x; });
  }
}

Family elementwise_family() {
  return family_of<Unary, Binary, Select, Clamp, Cast>();
}

}  // namespace ulna::op
