#include <algorithm>
#include <bit>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/common/accumulator.hpp"
#include "formats/common/axes.hpp"
#include "formats/tosa/operators/operators.hpp"

namespace ulna::tosa {
namespace {

Window window_of(const Call& call, const Shape& size) {
  const Attributes& attributes = call.attributes();
  check_model(attributes.pad.rank() == 2 * size.rank(), "padding {} should have {} entries",
              attributes.pad, 2 * size.rank());
  Window window = Window::dense(size);
  window.stride = attributes.stride;
  if (fields_of(call.op.code) == Fields::conv) window.dilation = attributes.dilation;
  for (int axis = 0; axis < size.rank(); ++axis) {
    window.pad_before[axis] = attributes.pad[2 * axis];
    window.pad_after[axis] = attributes.pad[2 * axis + 1];
  }
  return window;
}

/// Follows the core's own checks of the window.
void check_whole_steps(const Call& call, const Window& window) {
  const Shape& input = call.operand(0).shape;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t padded = input[axis + 1] + window.pad_before[axis] + window.pad_after[axis];
    check_model((padded - window.reach(axis)) % window.stride[axis] == 0,
                "stride {} doesn't take its window exactly to the end of the padded input {}",
                window.stride, input);
  }
}

/// Ulna sums float16 in float32 either way.
void check_accumulator(const Call& call, Type usual) {
  const Type given = call.attributes().accumulator;
  check_model(given == usual || (usual == Type::float16 && given == Type::float32),
              "can't sum {} in {}", call.operand(0).type, given);
}

Shape spatial_axes(const Shape& filters) {
  return Shape(std::span(filters.begin() + 1, filters.end() - 1));
}

/// A product in the type that it accumulates in, which its sums must fit.
ValueId accumulate(Builder& b, const Op& op, const ValueIds& operands, DataType type) {
  const auto bias = operands.size() > 2 ? std::optional(operands[2]) : std::nullopt;
  if (type == DataType::int32) {
    const ValueId sums = lower::Accumulator(b, op, operands[0], operands[1]).sums(bias);
    return within(b, sums, int32_range, "sum", type);
  }
  const ValueId sums = b.add(op, operands, Encoding{type});
  if (is_float(type)) return sums;
  // 16-bit input is multiplied by a matrix of the same, or else by 8-bit filters.
  const Shape& weights = b.shape(operands[1]);
  const bool is_matrix = op.as<op::MatMul>();
  const auto length =
      static_cast<double>(is_matrix ? weights[1] : weights.elements(1, weights.rank()));
  const Range biases = bias ? range_of(b, *bias) : Range{};
  const double limit =
      length * (is_matrix ? 0x1p30 : 0x1p23) +
      std::max(-static_cast<double>(biases.least), static_cast<double>(biases.most));
  return limit < 0x1p47 ? sums : within(b, sums, int48_range, "sum", type);
}

ValueId convolve(const Call& call, const Op& op, ValueId weights) {
  Builder& b = call.b;
  check_accumulator(call, call.result().type);
  const ValueId x = call.centered(0, 3, b.rank(weights));
  const ValueId bias = b.broadcast(call.input(2, 1), {b.shape(weights)[0]});
  return accumulate(b, op, {x, weights, bias}, call.result_type());
}

Window pool_window(const Call& call) {
  const Shape& kernel = call.attributes().kernel;
  check_model(kernel.rank() == 2, "kernel {} should have 2 entries", kernel);
  const Window window = window_of(call, kernel);
  for (int axis = 0; axis < 2; ++axis) {
    check_model(std::max(window.pad_before[axis], window.pad_after[axis]) < kernel[axis],
                "padding {} should be smaller than kernel {}", call.attributes().pad, kernel);
  }
  return window;
}

/// TOSA's division by `count`. The multiplier errs upwards, which takes ties away from zero.
Scale reciprocal_of(int64_t count) {
  const int bits = std::bit_width(static_cast<uint64_t>(count - 1));
  return {(((int64_t{1} << 30) + 1) << bits) / count, 30 + bits};
}

/// Divides each sum by the number of its taps that fall on the input.
ValueId divide_by_taps(const Call& call, ValueId sums, const Window& window, int64_t zero_point) {
  const auto divide = [window, zero_point, type = call.type(), input = call.operand(0).shape,
                       output = call.b.shape(sums)](std::span<int64_t> values, int64_t index) {
    const auto taps = [&](int axis, int64_t position) {
      const int64_t start = position * window.stride[axis] - window.pad_before[axis];
      return std::min(start + window.size[axis], input[axis + 1]) - std::max<int64_t>(start, 0);
    };
    const auto lowest = static_cast<int64_t>(lowest_value(type));
    while (!values.empty()) {
      const int64_t pixel = index / output[3];
      const int64_t count = std::min(output[3] - index % output[3], std::ssize(values));
      const Scale scale =
          reciprocal_of(taps(0, pixel / output[2] % output[1]) * taps(1, pixel % output[2]));
      for (int64_t& value : values.first(count)) {
        value = std::clamp(scale(value) + zero_point, lowest, -lowest - 1);
      }
      values = values.subspan(count);
      index += count;
    }
  };
  return map_integers(call.b, "average", sums, call.type(), divide);
}

/// Output `i` of a resize falls at `(i * step + offset) / denominator`, as in the core.
Sampling sampling_of(const Call& call, int axis) {
  constexpr int64_t longest = 16383;
  constexpr int64_t finest = 2048;
  constexpr int64_t farthest = 16;
  const Shape scale = call.list(1, 4);
  const int64_t unit = scale[2 * axis];
  const int64_t step = scale[2 * axis + 1];
  const int64_t offset = call.list(2, 2)[axis];
  const int64_t border = call.list(3, 2)[axis];
  check_model(unit > 0 && unit <= finest && step > 0 && step < farthest * unit,
              "scale {}/{} is out of range", unit, step);
  check_model(offset >= -unit && offset < farthest * unit, "offset {} is out of range", offset);
  check_model(border >= -farthest * unit && border < unit, "border {} is out of range", border);

  const int64_t extent = call.operand(0).shape[axis + 1];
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
ValueId blend(Builder& b, ValueId x, int axis, const Sampling& sampling) {
  const int64_t last = b.shape(x)[axis] - 1;
  const auto neighbour = [&](int side) {
    std::vector<int64_t> indices(sampling.size);
    std::vector<int64_t> weights(sampling.size);
    for (int64_t i = 0; i < sampling.size; ++i) {
      const int64_t position = std::max<int64_t>(i * sampling.step + sampling.offset, 0);
      const int64_t past = position % sampling.denominator;
      indices[i] = std::min(position / sampling.denominator + side, last);
      weights[i] = side == 0 ? sampling.denominator - past : past;
    }
    const ValueId pixels = b.add(op::Gather{.axis = axis},
                                 {x, b.integers({DataType::int32, {sampling.size}}, indices)});
    return b.binary(BinaryKind::multiply, pixels,
                    b.integers({b.type(x), lower::along_axis(4, axis, sampling.size)}, weights));
  };
  const ValueId before = neighbour(0);
  return b.binary(BinaryKind::add, before, neighbour(1));
}

}  // namespace

ValueId lower_conv(const Call& call) {
  Builder& b = call.b;
  ValueId weights = call.centered(1, 4, call.op.code == Code::conv3d ? 5 : 4);
  int64_t groups = 1;
  if (call.op.code == Code::depthwise_conv2d) {
    const Shape& shape = call.operand(1).shape;
    groups = shape[2];
    weights = b.reshape(weights, {1, shape[0], shape[1], shape[2] * shape[3]});
    weights = b.transpose(weights, {3, 1, 2, 0});
  }
  const Window window = window_of(call, spatial_axes(b.shape(weights)));
  const ValueId result = convolve(call, op::Conv{window, groups}, weights);
  check_whole_steps(call, window);
  return result;
}

ValueId lower_transposed_conv(const Call& call) {
  const ValueId weights = call.centered(1, 4, 4);
  Window window = window_of(call, spatial_axes(call.b.shape(weights)));
  // TOSA's padding extends the result, and the core's crops it.
  for (int axis = 0; axis < 2; ++axis) {
    window.pad_before[axis] *= -1;
    window.pad_after[axis] *= -1;
    check_model(std::max(window.pad_before[axis], window.pad_after[axis]) < window.size[axis],
                "padding {} crops a whole kernel {}", call.attributes().pad, window.size);
  }
  return convolve(call, op::TransposedConv{window}, weights);
}

ValueId lower_matmul(const Call& call) {
  Builder& b = call.b;
  ValueIds factors{call.centered(0, 2, 3), call.centered(1, 3, 3)};
  check_model(b.shape(factors[0])[0] == b.shape(factors[1])[0],
              "{} and {} should have the same batch", b.shape(factors[0]), b.shape(factors[1]));
  if (call.type() != DataType::int8) {
    for (ValueId& factor : factors) factor = b.cast(factor, call.result_type());
  }
  return accumulate(b, op::MatMul{}, factors, call.result_type());
}

ValueId lower_average_pool(const Call& call) {
  Builder& b = call.b;
  const Window window = pool_window(call);
  const ValueId x = call.centered(0, 1, 4);
  const int32_t zero_point = call.zero_point(2);
  if (is_float(call.type())) {
    check_accumulator(call, call.result().type);
    const ValueId result = b.add(op::Pool{PoolKind::average, window}, {x});
    check_whole_steps(call, window);
    return result;
  }

  // No core average rounds as TOSA's does, so this is a convolution by ones and a rescale.
  check_accumulator(call, Type::int32);
  check_model(window.size.elements() <= INT32_MAX, "kernel {} is too large", window.size);
  const int64_t channels = b.shape(x).back();
  const ValueId ones =
      b.broadcast(b.scalar({DataType::int8}, 1), {channels, window.size[0], window.size[1], 1});
  const Encoding wide{call.type() == DataType::int8 ? DataType::int32 : DataType::int64};
  const ValueId zeros = b.broadcast(b.scalar(wide, 0), {channels});
  ValueId sums = accumulate(b, op::Conv{window, channels}, {x, ones, zeros}, wide.type);
  // TOSA sums 16-bit values in an int32 too.
  if (wide.type == DataType::int64 && window.size.elements() > INT32_MIN / INT16_MIN) {
    sums = within(b, sums, int32_range, "sum", DataType::int32);
  }
  check_whole_steps(call, window);
  if (call.attributes().pad != Shape::filled(4, 0))
    return divide_by_taps(call, sums, window, zero_point);
  return rescale(call, sums, {{reciprocal_of(window.size.elements())}, 0, zero_point, call.type()});
}

ValueId lower_max_pool(const Call& call) {
  const op::Pool pool{PoolKind::maximum, pool_window(call)};
  const auto apply = [&](ValueId x) { return call.b.add(pool, {x}); };
  const ValueId x = call.stored(0, call.type());
  const ValueId result =
      call.ignores_nan() ? choose_among_numbers(call.b, x, true, apply) : apply(x);
  check_whole_steps(call, pool.window);
  return result;
}

ValueId lower_resize(const Call& call) {
  Builder& b = call.b;
  const ValueId x = call.input(0, 4);
  const Sampling rows = sampling_of(call, 0);
  const Sampling columns = sampling_of(call, 1);
  const ResizeMode mode = call.attributes().mode;
  check_model(mode == ResizeMode::nearest || mode == ResizeMode::bilinear, "its mode is unknown");
  const bool widens = mode == ResizeMode::bilinear && !is_float(call.type());
  check_model(widens == (call.type() != call.result_type()), "its mode can't give {} from {}",
              call.result().type, call.operand(0).type);

  if (widens) return blend(b, blend(b, b.cast(x, call.result_type()), 1, rows), 2, columns);
  if (mode == ResizeMode::bilinear)
    return b.add(op::Resize{ResizeKind::linear, rows, columns}, {x});
  return b.add(op::Resize{ResizeKind::nearest, half_further(rows), half_further(columns)}, {x});
}

}  // namespace ulna::tosa
