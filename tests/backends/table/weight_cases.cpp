// Products whose weights decide the kernel: by their size, their zero points, or being computed.

#include <algorithm>
#include <array>
#include <cmath>

#include "base/data_type.hpp"
#include "tests/backends/table/cases.hpp"

namespace ulna::test {
namespace {

/// Of either type, with one zero point or one for each filter.
Encoding byte_weights(Draw& draw, int64_t filters, int axis) {
  const DataType type = draw.byte_type();
  if (draw.chance(0.7)) return draw.quantized(type, 0.01F);
  std::vector<int32_t> zero_points(filters);
  for (int32_t& zero_point : zero_points)
    zero_point = draw.quantized(type, 1).quantization.zero_point();
  return {type, {std::vector(filters, 0.01F), zero_points, axis}};
}

/// Near their zero points, with a few far from them. Some lean to one sign, so that the largest
/// input takes a short sum to its limit.
ValueId bell_weights(Draw& draw, const Shape& shape, int axis) {
  const Encoding encoding = byte_weights(draw, shape[axis], axis);
  const double spread = draw.one_of({2, 6, 12, 20});
  std::normal_distribution<double> bell(draw.one_of({-1.0, 0.0, 1.0}) * spread, spread);
  const int64_t run = shape.elements(axis + 1, shape.rank());
  Values values(shape.elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const double weight = draw.chance(0.003) ? draw.between(-255, 255) : bell(draw.random);
    values[i] =
        std::clamp(std::round(weight) + encoding.quantization.zero_point(i / run % shape[axis]),
                   lowest_value(encoding.type), highest_value(encoding.type));
  }
  return draw.constant(tensor(encoding, shape, values));
}

/// Half the time, nearly all its elements are the largest.
ValueId byte_input(Draw& draw, const Shape& shape) {
  const Encoding encoding = draw.quantized(draw.byte_type(), 0.05F);
  const ValueId x = draw.tensor(shape, encoding);
  return draw.chance() ? x : draw.clamp(x, {.min = highest_value(encoding.type) - 1});
}

Encoding sums_or_bytes(Draw& draw) {
  return draw.chance(0.7) ? Encoding{DataType::int32} : draw.quantized(draw.byte_type(), 0.3F);
}

ValueId small_weights_conv(Draw& draw) {
  const int64_t groups = draw.one_of({1, 1, 2, 4});
  const int64_t depth = draw.between(3, 70);
  const Shape shape{draw.between(1, 2), draw.between(1, 4), draw.between(1, 19), groups * depth};
  const Window window = draw.window(shape, 5);
  const int64_t filters = groups * draw.one_of<int64_t>({1, 2, 8, draw.between(9, 40)});
  const ValueId weights = bell_weights(draw, {filters, window.size[0], window.size[1], depth}, 0);
  return draw.add(op::Conv{window, groups},
                  {byte_input(draw, shape), weights, draw.weights({filters}, {DataType::int32})},
                  sums_or_bytes(draw));
}

ValueId small_weights_matmul(Draw& draw) {
  const int64_t depth = draw.between(60, 400);
  const int64_t columns = draw.channels();
  const op::MatMul op{draw.chance()};
  const ValueId weights = op.transposed_b ? bell_weights(draw, {columns, depth}, 0)
                                          : bell_weights(draw, {depth, columns}, 1);
  return draw.add(op, {byte_input(draw, {draw.between(1, 20), depth}), weights},
                  sums_or_bytes(draw));
}

/// A few rows, by so many weights of every size that they are kept as bytes.
ValueId large_byte_matrix(Draw& draw) {
  const int64_t depth = draw.between(300, 340);
  const int64_t columns = draw.between(440, 480);
  const ValueId x = byte_input(draw, {draw.one_of({1, 1, 2, 7}), depth});
  const ValueId weights = draw.weights({depth, columns}, byte_weights(draw, columns, 1));
  return draw.add(op::MatMul{}, {x, weights, draw.weights({columns}, {DataType::int32})},
                  sums_or_bytes(draw));
}

/// As ONNX's dynamic quantisation is imported.
ValueId scaled_sums(Draw& draw) {
  const Shape shape = draw.image(draw.between(1, 80));
  const int64_t filters = draw.chance(0.2) ? draw.between(200, 300) : draw.channels();
  const ValueIds quantized = draw.add_all(op::DynamicQuantize{}, {draw.floats(shape)});
  const ValueId bias = draw.binary(BinaryKind::multiply, draw.weights({filters}, {DataType::int32}),
                                   draw.cast(quantized[2], DataType::int32));
  const Window window = draw.window(shape, 3);
  const Shape filter{filters, window.size[0], window.size[1], shape[3]};
  const ValueId sums =
      draw.add(op::Conv{window}, {quantized[0], bell_weights(draw, filter, 0), bias},
               Encoding{DataType::int32});
  const ValueId scales = draw.binary(BinaryKind::multiply, quantized[1],
                                     draw.weights(draw.chance() ? Shape{filters} : Shape{}));
  ValueId y = draw.binary(BinaryKind::multiply, draw.cast(sums, DataType::float32), scales);
  if (draw.chance()) y = draw.binary(BinaryKind::add, y, draw.weights({filters}));
  if (draw.chance()) y = draw.binary(BinaryKind::add, draw.floats(draw.shape(y)), y);
  if (draw.chance()) y = draw.clamp(y, {.min = -1});
  return draw.chance() ? y : draw.unary(UnaryKind::gelu, y);
}

/// The weights, the bias or both are inputs.
ValueId computed_weights(Draw& draw) {
  const Encoding encoding = draw.any_encoding();
  const bool is_float = !encoding.quantization;
  const int64_t groups = draw.one_of<int64_t>({1, 1, 3, draw.channels()});
  const int64_t depth = groups > 3 ? 1 : draw.between(1, 30);
  const int64_t filters = groups > 3 ? groups : groups * draw.between(1, 30);
  const Shape shape = draw.image(groups * depth);
  const Window window = draw.window(shape, 3);
  const int64_t computed = draw.between(1, 3);
  const auto operand = [&](int bit, const Shape& extents, const Encoding& type) {
    return (computed & bit) != 0 ? draw.tensor(extents, type) : draw.weights(extents, type);
  };
  const ValueIds inputs{draw.tensor(shape, encoding),
                        operand(1, {filters, window.size[0], window.size[1], depth},
                                is_float ? encoding : byte_weights(draw, filters, 0)),
                        operand(2, {filters}, is_float ? encoding : Encoding{DataType::int32})};
  const Window unpadded{window.size, window.stride, window.dilation, {0, 0}, {0, 0}};
  const Op op =
      draw.chance(0.6) ? Op(op::Conv{window, groups}) : op::TransposedConv{unpadded, groups};
  if (!is_float) return draw.add(op, inputs, sums_or_bytes(draw));
  const ValueId y = draw.add(op, inputs);
  return draw.chance() ? y : draw.binary(BinaryKind::add, y, draw.floats(draw.shape(y)));
}

/// Every input is near one end of its range, so that no int32 would hold the sums.
ValueId deep_wide_integers(Draw& draw) {
  const int64_t depth = draw.between(100, 1300);
  const Shape shape{1, draw.between(1, 3), draw.between(1, 9), depth};
  const ValueId x = draw.tensor(shape, draw.quantized(DataType::int16, 0.01F));
  const Window window = draw.window(shape, 3);
  const int64_t filters = draw.between(1, 20);
  const ValueId weights =
      draw.weights({filters, window.size[0], window.size[1], depth}, int8(0.01F, 0));
  const Encoding result =
      draw.chance() ? Encoding{DataType::int64} : draw.quantized(DataType::int16, 90);
  return draw.add(op::Conv{window},
                  {draw.clamp(x, {.max = -32700}), draw.clamp(weights, {.max = -100})}, result);
}

/// Few rows, one column, or a type that is never packed.
ValueId unpacked_matmul(Draw& draw) {
  using enum DataType;
  const Encoding encoding{draw.one_of({float32, float32, float32, float64, int32, int64})};
  const int64_t rows = draw.one_of<int64_t>({1, draw.between(2, 4), draw.between(5, 300)});
  const int64_t depth = draw.between(1, 90);
  const int64_t columns =
      rows > 30 ? 1 : draw.one_of<int64_t>({draw.channels(), draw.between(500, 1500)});
  const op::MatMul op{draw.chance(), draw.bounds(encoding)};
  Shape shape{draw.one_of({1, 2}), 1, depth, columns};
  if (op.transposed_b) std::swap(shape[2], shape[3]);
  ValueIds inputs{draw.tensor({1, draw.between(1, 2), rows, depth}, encoding),
                  draw.chance(0.8) ? draw.tensor(shape, encoding) : draw.weights(shape, encoding)};
  if (draw.chance()) inputs.push_back(draw.weights({columns}, encoding));
  return draw.add(op, inputs);
}

/// A batch of constant matrices, with a bias that may be computed.
ValueId constant_matrices(Draw& draw) {
  const Encoding encoding = draw.any_encoding();
  const int64_t depth = draw.between(1, 150);
  const int64_t columns = draw.channels();
  const ValueId x = draw.tensor({2, draw.between(5, 20), depth}, encoding);
  if (!encoding.quantization) {
    return draw.add(op::MatMul{}, {x, draw.weights({2, depth, columns}), draw.floats({columns})});
  }
  const Encoding sum{DataType::int32};
  const ValueId bias = draw.chance() ? draw.tensor({columns}, sum) : draw.weights({columns}, sum);
  const op::MatMul op{.rounding = draw.chance() ? Rounding::double_precision : draw.rounding()};
  return draw.add(op, {x, draw.weights({2, depth, columns}, byte_weights(draw, columns, 2)), bias},
                  draw.quantized(encoding.type, 0.4F));
}

/// Of matrices whose largest elements are on some diagonal, so that rows must be exchanged.
ValueId determinant(Draw& draw) {
  const int64_t size = draw.between(1, 24);
  const int64_t shift = draw.between(0, size - 1);
  Values peaks(size * size);
  for (int64_t row = 0; row < size; ++row) peaks[row * size + (row + shift) % size] = 4;
  const Encoding encoding{draw.one_of({DataType::float32, DataType::float64})};
  const ValueId noise = draw.tensor({draw.between(1, 30), size, size}, encoding);
  return draw.add(
      op::Determinant{},
      {draw.binary(BinaryKind::add, noise, draw.constant(tensor(encoding, {size, size}, peaks)))});
}

constexpr std::array cases{
    Case{"small_weights_conv", 60, small_weights_conv},
    Case{"small_weights_matmul", 60, small_weights_matmul},
    Case{"large_byte_matrix", 8, large_byte_matrix},
    Case{"scaled_sums", 30, scaled_sums},
    Case{"computed_weights", 90, computed_weights},
    Case{"deep_wide_integers", 12, deep_wide_integers},
    Case{"unpacked_matmul", 60, unpacked_matmul},
    Case{"constant_matrices", 20, constant_matrices},
    Case{"determinant", 12, determinant},
};

}  // namespace

std::span<const Case> weight_cases() {
  return cases;
}

}  // namespace ulna::test
