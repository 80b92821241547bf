#include <algorithm>
#include <cfloat>

#include "base/data_type.hpp"
#include "formats/common/accumulator.hpp"
#include "formats/common/axes.hpp"
#include "formats/common/volumes.hpp"
#include "formats/tflite/operators/tables.hpp"
#include "formats/tflite/operators/windows.hpp"
#include "ops/fixed_point/fixed_point.hpp"

namespace ulna::tflite {
namespace {

using fixed_point::ChannelRescale;
using lower::require_rank;

/// Weights for a product with `x`. Those of a float product become floats, however they are stored.
ValueId weights_for(Call& call, ValueId x, int index) {
  Builder& b = call.b;
  const ValueId weights = call.input(index);
  if (!is_float(b.type(x)) || b.type(weights) == b.type(x)) return weights;
  return b.cast(to_real(b, call.weights(index)), b.type(x));
}

/// The operands of a product, with input `bias` if there is one, in the accumulator's type.
ValueIds with_bias(Call& call, ValueId x, ValueId weights, int bias) {
  Builder& b = call.b;
  if (!call.has_input(bias)) return {x, weights};
  const ValueId terms = call.input(bias);
  DataType accumulator = b.type(x);
  if (!is_float(accumulator)) accumulator = is_8_bit(b.type(x)) ? DataType::int32 : DataType::int64;
  check_model(is_float(b.type(terms)) == is_float(accumulator), "{} input can't take a {} bias",
              b.type(x), b.type(terms));
  return {x, weights, b.cast(b.reshape(terms, {b.shape(terms).elements()}), accumulator)};
}

/// Under `exact`, sums wrap where those of LiteRT's kernels do.
ValueId add_product(Call& call, const Op& op, const ValueIds& operands, const Encoding& result) {
  if (call.operands.exact()) return call.b.add(op, operands, result);
  return lower::add_without_wrapping(call.b, op, operands, result);
}

/// The spatial extents of weights [O, window..., I].
Shape window_size(const Shape& weights) {
  return Shape(std::span(weights.begin() + 1, weights.end() - 1));
}

/// Takes the int64 `sums` of `x` by `weights` to the node's int16 output, by a rule of its choice.
ValueId rescale_on_host(Call& call, ValueId sums, ValueId x, ValueId weights,
                        ChannelRescale::Rule rule) {
  Builder& b = call.b;
  require_quantized(call.encoding());

  const TensorInfo result{DataType::int16, b.shape(sums), call.encoding().quantization};
  std::vector<ChannelRescale> rescales = fixed_point::product_rescales(
      b.context(), Rounding::fixed_point, b.info(x), b.info(weights), result);
  for (ChannelRescale& rescale : rescales) rescale.rule = rule;
  const auto run = [=](const Context& /*context*/, std::span<const Tensor> in,
                       std::span<const Tensor> out) {
    const std::span from = in[0].values<int64_t>();
    const std::span to = out[0].mutable_values<int16_t>();
    for (size_t i = 0; i < to.size(); ++i) {
      const int64_t y =
          int64_t{rescales[i % rescales.size()](from[i])} + result.quantization.zero_point();
      to[i] = static_cast<int16_t>(std::clamp<int64_t>(y, INT16_MIN, INT16_MAX));
    }
  };
  return b.clamp(b.on_host("rescale", {sums}, {result}, run).front(), fused_bounds(call));
}

// ---- Convolutions ----

template <class Convolution>
ValueId add_convolution(Call& call, Convolution conv, ValueId x, ValueId weights, int bias) {
  Builder& b = call.b;
  const auto add = [&](const Encoding& result) {
    return lower::convolve_by_planes(b, conv, x, weights, [&](const Op& op, ValueId a, ValueId w) {
      return add_product(call, op, with_bias(call, a, w, bias), result);
    });
  };
  // With an int32 bias, LiteRT rounds 16-bit results as it does 8-bit ones.
  if (call.operands.exact() && b.type(x) == DataType::int16 && call.has_input(bias) &&
      b.type(call.input(bias)) == DataType::int32) {
    const ValueId sums = add(Encoding{DataType::int64});
    return rescale_on_host(call, sums, x, weights, ChannelRescale::Rule::twice);
  }
  conv.bounds = fused_bounds(call);
  conv.rounding = usual_rounding(b, x);
  return add(call.encoding());
}

void convolve(Call& call, ValueId x, ValueId weights) {
  Builder& b = call.b;
  const Shape& filter = b.shape(weights);
  check_model(filter.back() > 0, "the filter has no input channels");
  const op::Conv conv{window_over(call, b.shape(x), window_size(filter)),
                      b.shape(x).back() / filter.back()};
  call.set_output(add_convolution(call, conv, x, weights, 2));
}

/// Input 1, reordered from the file's layout by `axes`.
ValueId filter(Call& call, ValueId x, const Shape& axes) {
  const ValueId weights = weights_for(call, x, 1);
  require_rank(call.b.shape(weights), axes.rank(), "the filter");
  return call.b.transpose(weights, axes);
}

void conv_2d(Call& call) {
  const ValueId x = call.input(0);
  convolve(call, x, filter(call, x, {0, 1, 2, 3}));
}

void depthwise_conv_2d(Call& call) {
  const ValueId x = call.input(0);
  const ValueId weights = filter(call, x, {3, 1, 2, 0});
  check_model(call.b.shape(weights).back() == 1, "the filter's first extent must be 1");
  convolve(call, x, weights);
}

void conv_3d(Call& call) {
  const ValueId x = call.input(0);
  convolve(call, x, filter(call, x, {4, 0, 1, 2, 3}));
}

void convolve_transposed(Call& call, const Shape& filter_axes) {
  Builder& b = call.b;
  const Shape output = call.shape(0);
  const ValueId x = call.input(2);
  const ValueId weights = filter(call, x, filter_axes);
  op::TransposedConv conv{unpadded_window(call.settings, window_size(b.shape(weights)))};
  fit_transposed(conv.window, b.shape(x), output, pads_to_same(call.node));
  const ValueId y = add_convolution(call, conv, x, weights, 3);
  check_model(b.shape(y) == output, "it gives shape {}, but is asked for {}", b.shape(y), output);
  call.set_output(y);
}

void transpose_conv(Call& call) {
  convolve_transposed(call, {0, 1, 2, 3});
}

void conv_3d_transpose(Call& call) {
  convolve_transposed(call, {3, 0, 1, 2, 4});
}

// ---- Matrix products ----

ValueId reduce_rows(Builder& b, ReduceKind kind, ValueId matrix) {
  return b.add(op::Reduce{kind, Axes::only(1)}, {matrix});
}

/// The rows of a float matrix in int8, each with a scale of its own.
struct QuantizedRows {
  ValueId stored;
  ValueId scales;
  /// In float32. Symmetric rows have none.
  std::optional<ValueId> zero_points;
};

QuantizedRows quantize_rows(Builder& b, ValueId x, bool asymmetric) {
  using enum BinaryKind;
  const auto scale_for = [&](ValueId range, double steps) {
    return b.clamp(b.binary(divide, range, steps), {.min = FLT_MIN});
  };
  QuantizedRows rows{};
  if (asymmetric) {
    const ValueId least = b.clamp(reduce_rows(b, ReduceKind::minimum, x), {.max = 0});
    const ValueId most = b.clamp(reduce_rows(b, ReduceKind::maximum, x), {.min = 0});
    rows.scales = scale_for(b.binary(subtract, most, least), 255);
    const ValueId steps_below = b.unary(UnaryKind::round, b.binary(divide, least, rows.scales));
    rows.zero_points = b.binary(subtract, b.scalar_like(x, INT8_MIN), steps_below);
  } else {
    rows.scales = scale_for(reduce_rows(b, ReduceKind::maximum, b.unary(UnaryKind::abs, x)), 127);
  }
  ValueId steps = b.binary(divide, x, rows.scales);
  if (asymmetric) steps = b.binary(add, steps, *rows.zero_points);
  rows.stored = b.add(op::Quantize{}, {steps}, Encoding{DataType::int8, {1, 0}});
  return rows;
}

/// Whether `weights` are int8 with zero points of 0, and one scale or one for each row.
bool are_symmetric_rows(const TensorInfo& weights) {
  const Quantization& quantization = weights.quantization;
  return weights.type == DataType::int8 && quantization && quantization.axis() <= 0 &&
         std::ranges::all_of(quantization.zero_points(), [](int32_t zero) { return zero == 0; });
}

/// Float rows by int8 weights. As in LiteRT, each row is quantised so that the weights stay small.
ValueId dynamic_range_product(Call& call, ValueId x, ValueId weights) {
  using enum BinaryKind;
  Builder& b = call.b;
  const QuantizedRows rows = quantize_rows(b, x, call.settings.flag("asymmetric"));
  const ValueId stored = b.relabel(weights, {});
  const auto product = [&](ValueId left) {
    const op::MatMul matmul{.transposed_b = true};
    return b.cast(lower::Accumulator(b, matmul, left, stored).sums({}), DataType::float32);
  };
  ValueId y = product(rows.stored);
  if (rows.zero_points) {
    const ValueId ones = b.broadcast(b.scalar_like(stored, 1), {1, b.shape(x)[1]});
    y = b.binary(subtract, y, b.binary(multiply, *rows.zero_points, product(ones)));
  }
  const std::span<const float> scales = b.info(weights).quantization.scales();
  y = b.binary(multiply, y, rows.scales);
  y = b.binary(multiply, y, b.constant(Tensor::borrow({std::ssize(scales)}, scales)));
  if (!call.has_input(2)) return b.clamp(y, fused_bounds(call));
  return b.add(op::Binary{add, fused_bounds(call)}, {y, with_bias(call, x, weights, 2)[2]});
}

void fully_connected(Call& call) {
  Builder& b = call.b;
  const ValueId input = call.input(0);
  const ValueId weights = is_float(b.type(input)) ? call.weights(1) : call.input(1);
  require_rank(b.shape(weights), 2, "the weights");
  const int64_t depth = b.shape(weights)[1];
  const ValueId x = b.reshape(input, lower::complete_shape({-1, depth}, b.shape(input).elements()));

  ValueId y{};
  if (b.type(x) == DataType::float32 && are_symmetric_rows(b.info(weights))) {
    y = dynamic_range_product(call, x, weights);
  } else {
    const Rounding rounding =
        b.info(x).quantization ? Rounding::double_precision : Rounding::nearest_even;
    y = add_product(call, op::MatMul{true, fused_bounds(call), rounding},
                    with_bias(call, x, weights_for(call, x, 1), 2), call.encoding());
  }
  if (call.settings.flag("keep_axes")) {
    Shape shape = b.shape(input);
    check_model(shape.rank() > 0 && shape.back() == depth, "{} doesn't end in {}", shape, depth);
    shape[shape.rank() - 1] = b.shape(weights)[0];
    y = b.reshape(y, shape);
  }
  call.set_output(y);
}

void check_fully_connected(const Operator& node) {
  check_activation(node);
  check_supported(!node.settings.flag("shuffled"), "shuffled weights");
}

void batch_matmul(Call& call) {
  Builder& b = call.b;
  ValueId x = call.input(0);
  const ValueId y = weights_for(call, x, 1);
  if (call.settings.flag("transposed_a")) {
    check_model(b.rank(x) >= 2, "{} is not a matrix", b.shape(x));
    Shape axes;
    for (int axis = 0; axis < b.rank(x); ++axis) axes.push_back(axis);
    std::swap(axes[b.rank(x) - 2], axes[b.rank(x) - 1]);
    x = b.transpose(x, axes);
  }
  op::MatMul matmul{call.settings.flag("transposed_b")};
  if (!call.encoding().quantization) {
    call.set_output(b.add(matmul, {x, y}, call.encoding()));
    return;
  }
  matmul.rounding = Rounding::fixed_point;
  if (b.type(y) != DataType::int16) {
    call.set_output(add_product(call, matmul, {x, y}, call.encoding()));
    return;
  }
  // The core multiplies 16-bit values only by 8-bit ones, so these are widened.
  require_quantized(b.encoding(x));
  require_quantized(b.encoding(y));
  const ValueId left = without_zero_point(b, x, DataType::int64);
  const ValueId sums =
      b.add(op::MatMul{matmul.transposed_b}, {left, without_zero_point(b, y, DataType::int64)});
  call.set_output(rescale_on_host(call, sums, x, y, ChannelRescale::Rule::wide));
}

}  // namespace

std::span<const Rule> product_rules() {
  using namespace types;
  static constexpr Rule rules[] = {
      {"BATCH_MATMUL", 5, floats | i8 | i16, batch_matmul},
      {"CONV_2D", 8, floats | quantized, conv_2d, 0, check_window},
      {"CONV_3D", 1, f32, conv_3d, 0, check_window},
      {"CONV_3D_TRANSPOSE", 1, f32, conv_3d_transpose, 2, check_window},
      {"DEPTHWISE_CONV_2D", 7, floats | quantized, depthwise_conv_2d, 0, check_window},
      {"FULLY_CONNECTED", 17, floats | quantized, fully_connected, 0, check_fully_connected},
      {"TRANSPOSE_CONV", 5, floats | quantized, transpose_conv, 2, check_window},
  };
  return rules;
}

}  // namespace ulna::tflite
