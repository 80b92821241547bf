#include <algorithm>
#include <array>
#include <bit>

#include "base/fail.hpp"
#include "formats/common/accumulator.hpp"
#include "formats/tosa/operators/operators.hpp"
#include "graph/axes.hpp"

namespace ulna::tosa {
namespace {

Window window_of(const TosaNode& node, const Shape& size) {
  const Attributes& attributes = node.attributes();
  check_model(attributes.pad.rank() == 2 * size.rank(), "padding {} should have {} entries",
              attributes.pad, 2 * size.rank());
  Window window = Window::dense(size);
  window.stride = attributes.stride;
  if (fields_of(node.op.code) == Fields::conv) window.dilation = attributes.dilation;
  for (int axis = 0; axis < size.rank(); ++axis) {
    window.pad_before[axis] = attributes.pad[2 * axis];
    window.pad_after[axis] = attributes.pad[2 * axis + 1];
  }
  return window;
}

/// Follows the core's own checks of the window.
void check_whole_steps(const TosaNode& node, const Window& window) {
  const Shape& input = node.operand(0).shape;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t padded = input[axis + 1] + window.pad_before[axis] + window.pad_after[axis];
    check_model((padded - window.reach(axis)) % window.stride[axis] == 0,
                "stride {} doesn't take its window exactly to the end of the padded input {}",
                window.stride, input);
  }
}

/// Ulna sums float16 in float32 either way.
void check_accumulator(const TosaNode& node, Type usual) {
  const Type given = node.attributes().accumulator;
  check_model(given == usual || (usual == Type::float16 && given == Type::float32),
              "can't sum {} in {}", node.operand(0).type, given);
}

Shape spatial_axes(const Shape& filters) {
  return Shape(std::span(filters.begin() + 1, filters.end() - 1));
}

/// A product in the type that it accumulates in, which its sums must fit.
Term accumulate(const Op& op, Term x, Term weights, Term bias, DataType type) {
  if (type == DataType::int32) {
    const Term sums = lower::Accumulator(op, x, weights).sums(bias);
    return within(sums, int32_range, Role::sum, type);
  }
  const Term sums = x.apply(op, {weights, bias}, Encoding{type});
  if (is_float(type)) return sums;
  // 16-bit input is multiplied by a matrix of the same, or else by 8-bit filters.
  const bool is_matrix = op.as<op::MatMul>();
  const auto length = static_cast<double>(is_matrix ? weights.extent(1)
                                                    : weights.shape().elements(1, weights.rank()));
  const Range biases = bias ? range_of(bias) : Range{};
  const double limit =
      length * (is_matrix ? 0x1p30 : 0x1p23) +
      std::max(-static_cast<double>(biases.least), static_cast<double>(biases.most));
  return limit < 0x1p47 ? sums : within(sums, int48_range, Role::sum, type);
}

Term convolve(const TosaNode& node, const Op& op, Term weights) {
  check_accumulator(node, node.result().type);
  const Term x = node.centered(0, 3, weights.rank());
  const Term bias = node.input(2, 1).broadcast({weights.extent(0)});
  return accumulate(op, x, weights, bias, node.result_type());
}

Window pool_window(const TosaNode& node) {
  const Shape& kernel = node.attributes().kernel;
  check_model(kernel.rank() == 2, "kernel {} should have 2 entries", kernel);
  const Window window = window_of(node, kernel);
  for (int axis = 0; axis < 2; ++axis) {
    check_model(std::max(window.pad_before[axis], window.pad_after[axis]) < kernel[axis],
                "padding {} should be smaller than kernel {}", node.attributes().pad, kernel);
  }
  return window;
}

/// TOSA's division by `count`. The multiplier errs upwards, which takes ties away from zero.
Scale reciprocal_of(int64_t count) {
  const int bits = std::bit_width(static_cast<uint64_t>(count - 1));
  return {(((int64_t{1} << 30) + 1) << bits) / count, 30 + bits};
}

/// Divides each sum by the number of its taps that fall on the input.
Term divide_by_taps(const TosaNode& node, Term sums, const Window& window, int32_t zero_point) {
  const Shape input = node.operand(0).shape;
  const Shape output = sums.shape();
  const auto fill = [=](const Context& /*context*/, std::span<std::byte> memory) {
    const auto taps = [&](int axis, int64_t position) {
      const int64_t start = position * window.stride[axis] - window.pad_before[axis];
      return std::min(start + window.size[axis], input[axis + 1]) - std::max<int64_t>(start, 0);
    };
    auto* next = reinterpret_cast<int64_t*>(memory.data());
    for (int64_t pixel = 0; pixel < output[1] * output[2]; ++pixel) {
      const Scale scale = reciprocal_of(taps(0, pixel / output[2]) * taps(1, pixel % output[2]));
      next = std::ranges::copy(scale.row(), next).out;
    }
  };
  const TensorInfo info{DataType::int64, {output[1] * output[2], 4}};
  const Key key = Key{}.with("taps", input, output, window.size, window.stride, window.pad_before);
  const Term rows = sums.constant(info, Constant::derived(key, info.bytes(), fill));
  const op::StatedRescale divide{.output_zero_point = zero_point, .run = output[3]};
  return sums.apply(divide, {rows}, Encoding{node.type()});
}

/// Output `i` of a resize falls at `(i * step + offset) / denominator`, as in the core.
Sampling sampling_of(const TosaNode& node, int axis) {
  constexpr int64_t longest = 16383;
  constexpr int64_t finest = 2048;
  constexpr int64_t farthest = 16;
  const Shape scale = node.list(1, 4);
  const int64_t unit = scale[2 * axis];
  const int64_t step = scale[2 * axis + 1];
  const int64_t offset = node.list(2, 2)[axis];
  const int64_t border = node.list(3, 2)[axis];
  check_model(unit > 0 && unit <= finest && step > 0 && step < farthest * unit,
              "scale {}/{} is out of range", unit, step);
  check_model(offset >= -unit && offset < farthest * unit, "offset {} is out of range", offset);
  check_model(border >= -farthest * unit && border < unit, "border {} is out of range", border);

  const int64_t extent = node.operand(0).shape[axis + 1];
  const int64_t span = (extent - 1) * unit - offset + border;
  check_model(span >= 0 && span % step == 0, "scale {}/{} doesn't give a whole size", unit, step);
  const int64_t size = span / step + 1;
  check_model(std::max(extent, size) <= longest, "can't resize beyond {} pixels", longest);
  return {size, step, offset, unit};
}

/// The core's nearest neighbour is at the floor of a position, and TOSA's is the closest.
Sampling half_further(const Sampling& at) {
  return {at.size, 2 * at.step, 2 * at.offset + at.denominator, 2 * at.denominator};
}

/// Interpolates integers along `axis`, and leaves them multiplied by the denominator.
Term blend(Term x, int axis, const Sampling& sampling) {
  const int64_t last = x.extent(axis) - 1;
  const auto neighbour = [&](int side) {
    std::vector<int64_t> indices = x.context().workspace<int64_t>(sampling.size);
    std::vector<int64_t> weights = x.context().workspace<int64_t>(sampling.size);
    for (int64_t i = 0; i < sampling.size; ++i) {
      const int64_t position = std::max<int64_t>(i * sampling.step + sampling.offset, 0);
      const int64_t past = position % sampling.denominator;
      indices[i] = std::min(position / sampling.denominator + side, last);
      weights[i] = side == 0 ? sampling.denominator - past : past;
    }
    const Term pixels = x.gather(axis, x.integers({DataType::int32, {sampling.size}}, indices));
    return pixels * x.integers({x.type(), lower::along_axis(4, axis, sampling.size)}, weights);
  };
  return neighbour(0) + neighbour(1);
}

Term lower_conv(const TosaNode& node) {
  Term weights = node.centered(1, 4, node.op.code == Code::conv3d ? 5 : 4);
  int64_t groups = 1;
  if (node.op.code == Code::depthwise_conv2d) {
    const Shape& shape = node.operand(1).shape;
    groups = shape[2];
    weights = weights.reshape({1, shape[0], shape[1], shape[2] * shape[3]});
    weights = weights.transpose({3, 1, 2, 0});
  }
  const Window window = window_of(node, spatial_axes(weights.shape()));
  const Term result = convolve(node, op::Conv{window, groups}, weights);
  check_whole_steps(node, window);
  return result;
}

Term lower_transposed_conv(const TosaNode& node) {
  const Term weights = node.centered(1, 4, 4);
  Window window = window_of(node, spatial_axes(weights.shape()));
  // TOSA's padding extends the result, and the core's crops it.
  for (int axis = 0; axis < 2; ++axis) {
    window.pad_before[axis] *= -1;
    window.pad_after[axis] *= -1;
    check_model(std::max(window.pad_before[axis], window.pad_after[axis]) < window.size[axis],
                "padding {} crops a whole kernel {}", node.attributes().pad, window.size);
  }
  return convolve(node, op::TransposedConv{window}, weights);
}

Term lower_matmul(const TosaNode& node) {
  std::vector<Term> factors{node.centered(0, 2, 3), node.centered(1, 3, 3)};
  check_model(factors[0].shape()[0] == factors[1].shape()[0],
              "{} and {} should have the same batch", factors[0].shape(), factors[1].shape());
  if (node.type() != DataType::int8) {
    for (Term& factor : factors) factor = factor.cast(node.result_type());
  }
  return accumulate(op::MatMul{}, factors[0], factors[1], {}, node.result_type());
}

Term lower_average_pool(const TosaNode& node) {
  const Window window = pool_window(node);
  const Term x = node.centered(0, 1, 4);
  const int32_t zero_point = node.zero_point(2);
  if (is_float(node.type())) {
    check_accumulator(node, node.result().type);
    const Term result = x.apply(op::Pool{PoolKind::average, window});
    check_whole_steps(node, window);
    return result;
  }

  // No core average rounds as TOSA's does, so this is a convolution by ones and a rescale.
  check_accumulator(node, Type::int32);
  check_model(window.size.elements() <= INT32_MAX, "kernel {} is too large", window.size);
  const int64_t channels = x.shape().back();
  const Term ones = x.integers({DataType::int8}, std::array{int64_t{1}})
                        .broadcast({channels, window.size[0], window.size[1], 1});
  const DataType wide = node.type() == DataType::int8 ? DataType::int32 : DataType::int64;
  const Term zeros = x.integers({wide}, std::array{int64_t{0}}).broadcast({channels});
  Term sums = accumulate(op::Conv{window, channels}, x, ones, zeros, wide);
  // TOSA sums 16-bit values in an int32 too.
  if (wide == DataType::int64 && window.size.elements() > INT32_MIN / INT16_MIN) {
    sums = within(sums, int32_range, Role::sum, DataType::int32);
  }
  check_whole_steps(node, window);
  if (node.attributes().pad != Shape::filled(4, 0))
    return divide_by_taps(node, sums, window, zero_point);
  return rescale(node, sums, {{reciprocal_of(window.size.elements())}, 0, zero_point, node.type()});
}

Term lower_max_pool(const TosaNode& node) {
  const op::Pool pool{PoolKind::maximum, pool_window(node)};
  const auto apply = [&](Term x) { return x.apply(pool); };
  const Term x = node.stored(0, node.type());
  const Term result = node.ignores_nan() ? choose_among_numbers(x, true, apply) : apply(x);
  check_whole_steps(node, pool.window);
  return result;
}

Term lower_resize(const TosaNode& node) {
  const Term x = node.input(0, 4);
  const Sampling rows = sampling_of(node, 0);
  const Sampling columns = sampling_of(node, 1);
  const ResizeMode mode = node.attributes().mode;
  check_model(mode == ResizeMode::nearest || mode == ResizeMode::bilinear, "its mode is unknown");
  const bool widens = mode == ResizeMode::bilinear && !is_float(node.type());
  check_model(widens == (node.type() != node.result_type()), "its mode can't give {} from {}",
              node.result().type, node.operand(0).type);

  if (widens) return blend(blend(x.cast(node.result_type()), 1, rows), 2, columns);
  if (mode == ResizeMode::bilinear) return x.apply(op::Resize{ResizeKind::linear, rows, columns});
  return x.apply(op::Resize{ResizeKind::nearest, half_further(rows), half_further(columns)});
}

}  // namespace

std::vector<Rule> window_rules() {
  using namespace types;
  return {
      {Code::avg_pool2d, "Mmm", activations, lower_average_pool},
      {Code::conv2d, "MWRmw", sums, lower_conv},
      {Code::conv3d, "MWRmw", sums, lower_conv},
      {Code::depthwise_conv2d, "MWRmw", sums, lower_conv},
      {Code::matmul, "MMmm", "int8>int32 int16>int48 float16 float16>float32 float32",
       lower_matmul},
      {Code::max_pool2d, "M", activations, lower_max_pool},
      {Code::transpose_conv2d, "MWRmw", sums, lower_transposed_conv},
      {Code::resize, "Msss", "int8 int8>int32 int16 int16>int48 float16 float32", lower_resize},
  };
}

}  // namespace ulna::tosa
