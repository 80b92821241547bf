#include <algorithm>
#include <cmath>
#include <vector>

#include <ulna/backend/formulas.hpp>
#include <ulna/backend/ops/products.hpp>

#include "base/arithmetic.hpp"
#include "ops/definition.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/support/strided.hpp"
#include "ops/support/windows.hpp"

namespace ulna::op {
namespace {

/// Gives the number of output channels.
int64_t check_filters(const Window& window, int64_t groups, const Inputs& in) {
  const int64_t channels = in[0].shape.back();
  check_rank(in[1], window.rank() + 2);
  const int64_t filters = in[1].shape[0];
  check_model(groups >= 1 && channels % groups == 0 && filters % groups == 0,
              "{} input and {} output channels can't be split into {} groups", channels, filters,
              groups);
  Extents expected = window.size;
  expected.insert(0, filters);
  expected.push_back(channels / groups);
  check_shape(in[1], expected);
  return filters;
}

bool is_narrow_product(DataType input, DataType weights) {
  return (is_8_bit(input) && is_8_bit(weights)) ||
         (input == DataType::int16 && weights == DataType::int8);
}

void check_weight_scales(const ValueInfo& weights, int channel_axis) {
  const Quantization& quantization = weights.quantization;
  check_supported(!quantization.per_channel() || quantization.axis() == channel_axis,
                  "weights {} are quantised along axis {}, and not along their output channels",
                  weights, quantization.axis());
  // Converters give a scale of 0 to a channel whose weights are all 0.
  check_supported(std::ranges::none_of(quantization.scales(), [](float s) { return s < 0; }),
                  "weights {} have a negative scale", weights);
  check_zero_points(weights);
}

/// The result of a product of 8- or 16-bit integers.
ValueInfo narrow_result(const Inputs& in, const Extents& shape, int channel_axis,
                        DataType accumulator) {
  if (in[0].quantization) check_activation(in[0]);
  check_weight_scales(in[1], channel_axis);
  ValueInfo result = in[0].quantization ? in.encoded(shape) : in.encoded(shape, {accumulator});
  if (!result.quantization) {
    check_supported(result.type == accumulator, "can't give {} from {}; it accumulates in {}",
                    result.type, in[0].type, accumulator);
    return result;
  }
  check_activation(result);
  const Quantization& weights = in[1].quantization;
  const double largest = weights ? std::ranges::max(weights.scales()) : 1;
  check_multiplier(largest * in[0].quantization.scale(), result);
  return result;
}

/// Checks the types of a product's operands. `channel_axis` is where its weights hold the output
/// channels.
ValueInfo product_result(const Inputs& in, const Extents& shape, int channel_axis,
                         const Bounds& bounds) {
  ValueInfo result{in[0].type, shape};
  DataType accumulator = in[0].type;
  if (is_narrow_product(in[0].type, in[1].type)) {
    accumulator = is_8_bit(in[0].type) ? DataType::int32 : DataType::int64;
    result = narrow_result(in, shape, channel_axis, accumulator);
  } else {
    check_supported(
        in[0].type == in[1].type && (is_float(accumulator) || size_of(accumulator) >= 4),
        "is not implemented for {} by {}", in[0].type, in[1].type);
    check_not_quantized(in[0]);
    check_not_quantized(in[1]);
  }
  if (in.size() > 2) {
    check_shape(in[2], {shape.back()});
    check_model(in[2].type == accumulator, "bias {} should be {}", in[2], accumulator);
  }
  check_bounds(bounds, result.type);
  return result;
}

// Below, `Sum` is double, or uint64_t for all integers, whose low bits are those of any narrower
// sum.

template <class Sum>
void subtract(std::span<Sum> values, int32_t zero_point) {
  if (zero_point == 0) return;
  for (Sum& value : values) value -= static_cast<Sum>(zero_point);
}

/// The stored values less their zero points, which may differ along the first axis.
template <class Sum>
std::vector<Sum> load_centered(const Context& context, const Tensor& tensor) {
  std::vector<Sum> values = load_all<Sum>(context, tensor);
  const int64_t length = tensor.shape().elements(1, tensor.shape().rank());
  for (int64_t row = 0; row < tensor.shape()[0]; ++row) {
    subtract(std::span(values).subspan(row * length, length),
             tensor.quantization().zero_point(row));
  }
  return values;
}

template <class Sum>
std::vector<Sum> convolve(const Context& context, Taps& taps, int64_t groups, Tensors in,
                          const Shape& output) {
  const std::vector<Sum> input = load_centered<Sum>(context, in[0]);
  const std::vector<Sum> weights = load_centered<Sum>(context, in[1]);
  const int rank = output.rank();
  const int64_t channels = in[0].shape().back();
  const int64_t depth = channels / groups;
  const int64_t image_size = in[0].shape().elements(1, rank);
  const int64_t filter_size = in[1].shape().elements(1, rank);
  const int64_t filters_per_group = output.back() / groups;
  const int64_t positions = output.elements(1, rank - 1);

  std::vector<Sum> sums = context.workspace<Sum>(output.elements());
  for (int64_t pixel = 0; pixel < output[0] * positions; ++pixel) {
    context.check_cancelled();
    const Sum* image = input.data() + pixel / positions * image_size;
    Sum* results = sums.data() + pixel * output.back();
    for (const Tap& tap : taps.at(context, pixel % positions)) {
      for (int64_t group = 0, filter = 0; group < groups; ++group) {
        for (; filter < (group + 1) * filters_per_group; ++filter) {
          results[filter] += dot(image + tap.input * channels + group * depth,
                                 weights.data() + filter * filter_size + tap.window * depth, depth);
        }
      }
    }
  }
  return sums;
}

/// One of the matrix products in a batch. It widens `b` a row at a time, since that may be huge.
template <class Sum>
struct MatrixProduct {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  const Sum* a;
  const Tensor& b;
  int64_t b_first;
  Sum* sums;

  void multiply(const Context& context) const {
    std::vector<Sum> row(columns);
    const Quantization& quantization = b.quantization();
    for (int64_t k = 0; k < depth; ++k) {
      load(context, b, b_first + k * columns, std::span(row));
      for (int64_t n = 0; quantization && n < columns; ++n) row[n] -= quantization.zero_point(n);
      for (int64_t m = 0; m < rows; ++m) {
        const Sum factor = a[m * depth + k];
        for (int64_t n = 0; n < columns; ++n) sums[m * columns + n] += factor * row[n];
      }
    }
  }

  void multiply_transposed(const Context& context) const {
    std::vector<Sum> column(depth);
    for (int64_t n = 0; n < columns; ++n) {
      load(context, b, b_first + n * depth, std::span(column));
      subtract(std::span(column), b.quantization().zero_point(n));
      for (int64_t m = 0; m < rows; ++m) {
        sums[m * columns + n] = dot(a + m * depth, column.data(), depth);
      }
    }
  }
};

template <class Sum>
std::vector<Sum> multiply(const Context& context, const MatMul& op, Tensors in,
                          const Shape& output) {
  const std::vector<Sum> a = load_centered<Sum>(context, in[0]);
  const int64_t rows = output[output.rank() - 2];
  const int64_t depth = in[0].shape().back();
  const int64_t columns = output.back();
  const Shape batch = batch_of(output);
  Cursor a_matrices = Cursor::broadcast(batch_of(in[0].shape()), batch);
  Cursor b_matrices = Cursor::broadcast(batch_of(in[1].shape()), batch);

  std::vector<Sum> sums = context.workspace<Sum>(output.elements());
  for (int64_t matrix = 0; matrix < batch.elements(); ++matrix) {
    const MatrixProduct<Sum> product{.rows = rows,
                                     .depth = depth,
                                     .columns = columns,
                                     .a = a.data() + a_matrices.next() * rows * depth,
                                     .b = in[1],
                                     .b_first = b_matrices.next() * depth * columns,
                                     .sums = sums.data() + matrix * rows * columns};
    op.transposed_b ? product.multiply_transposed(context) : product.multiply(context);
  }
  return sums;
}

std::vector<double> rescale_sums(const Context& context, Rounding rounding, Tensors in,
                                 const Tensor& output, const std::vector<uint64_t>& sums) {
  const bool exact = rounding != Rounding::nearest_even || in.size() > 3;
  std::vector<fixed_point::ChannelRescale> exact_rescales;
  if (in.size() > 3) {
    exact_rescales = fixed_point::stated_rescales(in[3].values<int32_t>());
  } else if (exact) {
    exact_rescales =
        fixed_point::product_rescales(context, rounding, in[0].info(), in[1].info(), output.info());
  }
  std::vector multipliers = context.workspace<float>(output.shape().back());
  for (int64_t channel = 0; channel < std::ssize(multipliers); ++channel) {
    multipliers[channel] = product_multiplier(in[0].quantization(), in[1].quantization(),
                                              output.quantization(), channel);
  }

  const bool narrow = is_8_bit(in[0].type());
  const double zero_point = output.quantization().zero_point();
  std::vector<double> results = context.workspace<double>(sums.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    const int64_t sum = narrow ? static_cast<int32_t>(sums[i]) : static_cast<int64_t>(sums[i]);
    const size_t channel = i % multipliers.size();
    results[i] =
        zero_point + (exact ? exact_rescales[channel](sum) : rescale(sum, multipliers[channel]));
  }
  return results;
}

/// Turns the sums of a product, which `sum_up(Sum{})` gives, into its result.
void finish_product(const Context& context, Rounding rounding, Tensors in, const Tensor& output,
                    auto sum_up) {
  const auto biased = [&]<class Sum>(std::vector<Sum> sums) {
    if (in.size() < 3) return sums;
    const std::vector<Sum> bias = load_all<Sum>(context, in[2]);
    for (size_t first = 0; first < sums.size(); first += bias.size()) {
      for (size_t i = 0; i < bias.size(); ++i) sums[first + i] += bias[i];
    }
    return sums;
  };
  if (is_float(output.type())) return store_all(context, output, biased(sum_up(double{})));
  const std::vector<uint64_t> sums = biased(sum_up(uint64_t{}));
  if (!output.quantization()) return store_all(context, output, sums);
  store_all(context, output, rescale_sums(context, rounding, in, output, sums));
}

void convolution(const Context& context, const auto& op, Taps::Direction direction, Tensors in,
                 const Tensor& output) {
  Taps taps(context, op.window, in[0].shape(), output.shape(), direction);
  finish_product(context, op.rounding, in, output, [&]<class Sum>(Sum) {
    return convolve<Sum>(context, taps, op.groups, in, output.shape());
  });
}

/// By elimination with partial pivoting, which overwrites the matrix.
double determinant(const Context& context, std::span<double> matrix, int64_t size) {
  const auto row = [&](int64_t index) { return matrix.subspan(index * size, size); };
  double product = 1;
  for (int64_t column = 0; column < size && product != 0; ++column) {
    context.check_cancelled();
    int64_t pivot = column;
    for (int64_t i = column + 1; i < size; ++i) {
      if (std::abs(row(i)[column]) > std::abs(row(pivot)[column])) pivot = i;
    }
    if (pivot != column) std::ranges::swap_ranges(row(pivot), row(column));
    product *= pivot == column ? row(column)[column] : -row(column)[column];
    for (int64_t i = column + 1; i < size; ++i) {
      const double factor = row(i)[column] / row(column)[column];
      for (int64_t j = column; j < size; ++j) row(i)[j] -= factor * row(column)[j];
    }
  }
  return product;
}

}  // namespace

Results infer(const Conv& op, const Inputs& in) {
  in.expect(2, 4);
  Extents shape = slide(op.window, in);
  shape[shape.rank() - 1] = check_filters(op.window, op.groups, in);
  const ValueInfo result = product_result(in, shape, 0, op.bounds);
  if (in.size() > 3) {
    check_type(in[0], is_8_bit(in[0].type) && result.quantization);
    check_type(in[3], in[3].type == DataType::int32);
    check_shape(in[3], {shape.back(), 3});
  }
  return {result};
}

void evaluate(const Context& context, const Conv& op, Tensors in, Tensors out) {
  convolution(context, op, Taps::Direction::sliding, in, out[0]);
}

int64_t multiply_adds(const Conv& /*op*/, const Inputs& in, const Shape& output) {
  return checked_mul(output.elements(), in[1].shape.elements(1, output.rank()));
}

Results infer(const TransposedConv& op, const Inputs& in) {
  in.expect(2, 3);
  const MovingWindow window = checked_window(op.window, in, -max_measure);
  Extents shape = in[0].shape;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Extent margin = window.reach(axis) - window.pad_before[axis] - window.pad_after[axis];
    shape[axis + 1] = (shape[axis + 1] - 1) * window.stride[axis] + margin;
    check_model(shape[axis + 1] >= 0, "padding {} and {} crops more than there is of {}",
                window.pad_before, window.pad_after, in[0]);
  }
  shape[shape.rank() - 1] = check_filters(op.window, op.groups, in);
  return {product_result(in, shape, 0, op.bounds)};
}

void evaluate(const Context& context, const TransposedConv& op, Tensors in, Tensors out) {
  convolution(context, op, Taps::Direction::transposed, in, out[0]);
}

int64_t multiply_adds(const TransposedConv& /*op*/, const Inputs& in, const Shape& output) {
  return in[0].shape.elements(0, output.rank() - 1) * in[1].shape.elements();
}

Results infer(const MatMul& op, const Inputs& in) {
  in.expect(2, 3);
  const Extents& a = in[0].shape;
  const Extents& b = in[1].shape;
  check_model(a.rank() >= 2 && b.rank() >= 2, "{} and {} should have at least 2 axes", a, b);
  const int depth_axis = b.rank() - (op.transposed_b ? 1 : 2);
  const int column_axis = b.rank() - (op.transposed_b ? 2 : 1);
  check_model(a.back() == b[depth_axis], "can't multiply {} by {}{}", a, b,
              std::string_view(op.transposed_b ? " transposed" : ""));
  Extents shape = broadcast_shapes(batch_of(a), batch_of(b));
  shape.push_back(a[a.rank() - 2]);
  shape.push_back(b[column_axis]);
  return {product_result(in, shape, column_axis, op.bounds)};
}

void evaluate(const Context& context, const MatMul& op, Tensors in, Tensors out) {
  finish_product(context, op.rounding, in, out[0],
                 [&]<class Sum>(Sum) { return multiply<Sum>(context, op, in, out[0].shape()); });
}

int64_t multiply_adds(const MatMul& /*op*/, const Inputs& in, const Shape& output) {
  return checked_mul(output.elements(), in[0].shape.back());
}

Results infer(const Determinant& /*op*/, const Inputs& in) {
  in.expect(1);
  check_floats(in);
  const Extents& shape = in[0].shape;
  check_model(shape.rank() >= 2 && shape[shape.rank() - 2] == shape.back(),
              "{} should end in square matrices", shape);
  return {{in[0].type, batch_of(shape)}};
}

void evaluate(const Context& context, const Determinant& /*op*/, Tensors in, Tensors out) {
  const int64_t size = in[0].shape().back();
  std::vector<double> matrices = load_all<double>(context, in[0]);
  for (int64_t i = 0; i < count_of(out[0]); ++i) {
    const double result = determinant(context, std::span(matrices).subspan(i * size * size), size);
    store(context, out[0], i, std::span(&result, 1));
  }
}

Family products_family() {
  return family_of<Conv, TransposedConv, MatMul, Determinant>();
}

}  // namespace ulna::op
