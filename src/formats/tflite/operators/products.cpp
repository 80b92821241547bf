#include <algorithm>
#include <array>
#include <iterator>

#include "formats/common/accumulator.hpp"
#include "formats/common/volumes.hpp"
#include "formats/tflite/operators/tables.hpp"
#include "formats/tflite/operators/windows.hpp"
#include "graph/axes.hpp"
#include "graph/block_matrix.hpp"
#include "ops/fixed_point/fixed_point.hpp"

namespace ulna::tflite {
namespace {

using lower::require_rank;

/// Weights for a product with `x`. Those of a float product become floats, however they are stored.
Term weights_for(const TfliteNode& node, Term x, int index) {
  const Term weights = node.input(index);
  if (!is_float(x.type()) || weights.type() == x.type()) return weights;
  return to_real(node.weights(index)).cast(x.type());
}

/// Input `index`, if there is one, in the type that accumulates the products with `x`.
Term bias_for(const TfliteNode& node, Term x, int index) {
  if (!node.has_input(index)) return {};
  const Term bias = node.input(index);
  DataType accumulator = x.type();
  if (!is_float(accumulator)) accumulator = is_8_bit(x.type()) ? DataType::int32 : DataType::int64;
  check_model(is_float(bias.type()) == is_float(accumulator), "{} input can't take a {} bias",
              x.type(), bias.type());
  return bias.flatten().cast(accumulator);
}

/// Under `exact`, sums wrap where those of LiteRT's kernels do.
Term apply_product(const TfliteNode& node, const Op& op, Term x, Term weights, Term bias,
                   const Encoding& result) {
  if (node.lowering.exact()) return x.apply(op, {weights, bias}, result);
  return lower::apply_without_wrapping(op, x, weights, bias, result);
}

/// The spatial extents of weights [O, window..., I].
Shape window_size(const Shape& weights) {
  return Shape(std::span(weights.begin() + 1, weights.end() - 1));
}

/// LiteRT's rescale of an int32, or if `wide` of an int64, as a row of `op::StatedRescale`.
std::array<int64_t, 4> rescale_row(fixed_point::Multiplier multiplier, bool wide) {
  const int64_t mantissa = wide ? fixed_point::short_mantissa(multiplier) : multiplier.mantissa;
  const int shift = (wide ? 15 : 31) - multiplier.exponent;
  if (wide && shift > 0) return {mantissa, shift, -(int64_t{1} << 47), int64_t{1} << 47};
  if (shift > 0) return {mantissa, shift, INT32_MIN, INT32_MAX};
  // A few more bits are enough for any sum but 0 to saturate an int16.
  return {mantissa << std::min(1 - shift, 3), 1, INT16_MIN, INT16_MAX};
}

/// Takes the int64 `sums` of `x` by `weights` to the node's int16 output.
Term rescale_sums(const TfliteNode& node, Term sums, Term x, Term weights, bool wide) {
  require_quantized(node.encoding());
  const TensorInfo result{DataType::int16, sums.shape().samples(), node.encoding().quantization};
  std::vector<int64_t> rows;
  for (const auto& channel :
       fixed_point::product_rescales(x.context(), Rounding::fixed_point, x.info().sample(),
                                     weights.info().sample(), result)) {
    check_model(channel.real >= 0, "{} has a negative scale", weights.info());
    std::ranges::copy(rescale_row(channel.fixed, wide), std::back_inserter(rows));
  }
  const op::StatedRescale rescale{.output_zero_point = result.quantization.zero_point(),
                                  .rounds_twice = !wide};
  const Term stated = x.integers({DataType::int64, {sums.extent(-1), 4}}, rows);
  return sums.apply(rescale, {stated}, Encoding::of(result)).clamp(fused_bounds(node));
}

// ---- Convolutions ----

template <class Convolution>
Term add_convolution(const TfliteNode& node, Convolution conv, const MovingWindow& window, Term x,
                     Term weights, int bias) {
  const auto add = [&](const Encoding& result) {
    return lower::convolve_by_planes(
        with_window(conv, window), x, weights, [&](const Op& op, Term a, Term w) {
          return apply_product(node, op, a, w, bias_for(node, a, bias), result);
        });
  };
  // With an int32 bias, LiteRT rounds 16-bit results as it does 8-bit ones.
  if (node.lowering.exact() && x.type() == DataType::int16 && node.has_input(bias) &&
      node.input(bias).type() == DataType::int32) {
    return rescale_sums(node, add({DataType::int64}), x, weights, /*wide=*/false);
  }
  conv.bounds = fused_bounds(node);
  conv.rounding = usual_rounding(x);
  return add(node.encoding());
}

Term convolve(const TfliteNode& node, Term x, Term weights) {
  const Shape& filter = weights.shape();
  check_model(filter.back() > 0, "the filter has no input channels");
  const MovingWindow window = window_over(node, x.shape(), window_size(filter));
  return add_convolution(node, op::Conv{.groups = x.shape().back() / filter.back()}, window, x,
                         weights, 2);
}

/// Input 1, reordered from the file's layout by `axes`.
Term filter(const TfliteNode& node, Term x, const Shape& axes) {
  const Term weights = weights_for(node, x, 1);
  require_rank(weights.shape(), axes.rank(), "the filter");
  return weights.transpose(axes);
}

/// One pixel of floats by pointwise int8 weights, which a matrix product can keep narrow. It is
/// empty for any other convolution.
Term dynamic_range_pixel(const TfliteNode& node, Term x) {
  const Term weights = node.weights(1);
  const Quantization& quantization = weights.quantization();
  if (x.type() != DataType::float32 || x.rank() != 4 || weights.rank() != 4 || !quantization ||
      quantization.axis() > 0 || x.extent(1) != 1 || x.extent(2) != 1 ||
      weights.shape() != Extents{weights.extent(0), 1, 1, x.extent(3)}) {
    return {};
  }
  const Term matrix = weights.relabel({}).reshape({weights.extent(0), x.extent(3)});
  return x.apply(op::MatMul{true, fused_bounds(node)},
                 {to_real(matrix.relabel(quantization)), bias_for(node, x, 2)});
}

Term conv_2d(const TfliteNode& node) {
  const Term x = node.input(0);
  if (const Term product = dynamic_range_pixel(node, x)) return product;
  return convolve(node, x, filter(node, x, {0, 1, 2, 3}));
}

Term depthwise_conv_2d(const TfliteNode& node) {
  const Term x = node.input(0);
  const Term weights = filter(node, x, {3, 1, 2, 0});
  check_model(weights.shape().back() == 1, "the filter's first extent must be 1");
  return convolve(node, x, weights);
}

Term conv_3d(const TfliteNode& node) {
  const Term x = node.input(0);
  return convolve(node, x, filter(node, x, {4, 0, 1, 2, 3}));
}

Term convolve_transposed(const TfliteNode& node, const Shape& filter_axes) {
  const Extents output = node.known_shape(0);
  const Term x = node.input(2);
  const Term weights = filter(node, x, filter_axes);
  MovingWindow window = unpadded_window(node.settings, window_size(weights.shape()));
  fit_transposed(window, x.shape(), output, pads_to_same(node.source));
  const Term y = add_convolution(node, op::TransposedConv{}, window, x, weights, 3);
  check_model(y.shape() == output, "it gives shape {}, but is asked for {}", y.shape(), output);
  return y;
}

Term transpose_conv(const TfliteNode& node) {
  return convolve_transposed(node, {0, 1, 2, 3});
}

Term conv_3d_transpose(const TfliteNode& node) {
  return convolve_transposed(node, {3, 0, 1, 2, 4});
}

// ---- Matrix products ----

/// Whether `weights` are int8 with zero points of 0, and one scale or one for each row.
bool are_symmetric_rows(const TensorInfo& weights) {
  const Quantization& quantization = weights.quantization;
  return weights.type == DataType::int8 && quantization && quantization.axis() <= 0 &&
         std::ranges::all_of(quantization.zero_points(), [](int32_t zero) { return zero == 0; });
}

/// Float rows by int8 weights. As in LiteRT, each row is quantised so that the weights stay small.
Term dynamic_range_product(const TfliteNode& node, Term x, Term weights) {
  const bool asymmetric = node.settings.flag("asymmetric");
  const auto matrix = weights.is_constant() ? BlockMatrix::of_quantized(weights, 1) : std::nullopt;
  Term y;
  if (matrix) {
    using enum op::InputPrecision;
    y = matrix->multiply(x, asymmetric ? asymmetric_int8_rows : int8_rows);
  } else {
    const std::span<const float> scales = weights.quantization().scales();
    y = multiply_rounded_rows(x, weights.relabel({}), asymmetric) *
        x.constant(Tensor::borrow({std::ssize(scales)}, scales));
  }
  return (y + bias_for(node, x, 2)).clamp(fused_bounds(node));
}

Term fully_connected(const TfliteNode& node) {
  const Term input = node.input(0);
  const Term weights = is_float(input.type()) ? node.weights(1) : node.input(1);
  require_rank(weights.shape(), 2, "the weights");
  const int64_t depth = weights.extent(1);
  const Term x = input.reshape({-1, depth});

  Term y;
  if (x.type() == DataType::float32 && are_symmetric_rows(weights.info())) {
    y = dynamic_range_product(node, x, weights);
  } else {
    const Rounding rounding =
        x.quantization() ? Rounding::double_precision : Rounding::nearest_even;
    y = apply_product(node, op::MatMul{true, fused_bounds(node), rounding}, x,
                      weights_for(node, x, 1), bias_for(node, x, 2), node.encoding());
  }
  if (node.settings.flag("keep_axes")) {
    Extents shape = input.shape();
    check_model(shape.rank() > 0 && shape.back() == depth, "{} doesn't end in {}", shape, depth);
    shape[shape.rank() - 1] = weights.extent(0);
    y = y.reshape(shape);
  }
  return y;
}

void check_fully_connected(const Operator& source) {
  check_activation(source);
  check_supported(!source.settings.flag("shuffled"), "shuffled weights");
}

Term batch_matmul(const TfliteNode& node) {
  Term x = node.input(0);
  const Term y = weights_for(node, x, 1);
  if (node.settings.flag("transposed_a")) x = x.move_axis(-1, -2);
  op::MatMul matmul{node.settings.flag("transposed_b")};
  if (!node.encoding().quantization) return x.apply(matmul, {y}, node.encoding());
  matmul.rounding = Rounding::fixed_point;
  if (y.type() != DataType::int16) return apply_product(node, matmul, x, y, {}, node.encoding());
  // The core multiplies 16-bit values only by 8-bit ones, so these are widened.
  const auto centered = [](Term factor) {
    require_quantized(factor.encoding());
    return factor.cast(DataType::int64) - factor.quantization().zero_point();
  };
  const Term sums = centered(x).apply(op::MatMul{matmul.transposed_b}, {centered(y)});
  return rescale_sums(node, sums, x, y, /*wide=*/true);
}

}  // namespace

std::vector<Rule> product_rules() {
  using namespace types;
  return {
      {"BATCH_MATMUL", 5, floats | i8 | i16, batch_matmul},
      {"CONV_2D", 8, floats | quantized, conv_2d, 0, check_window},
      {"CONV_3D", 1, f32, conv_3d, 0, check_window},
      {"CONV_3D_TRANSPOSE", 1, f32, conv_3d_transpose, 2, check_window},
      {"DEPTHWISE_CONV_2D", 7, floats | quantized, depthwise_conv_2d, 0, check_window},
      {"FULLY_CONNECTED", 17, floats | quantized, fully_connected, 0, check_fully_connected},
      {"TRANSPOSE_CONV", 5, floats | quantized, transpose_conv, 2, check_window},
  };
}

}  // namespace ulna::tflite
