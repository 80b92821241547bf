#include <algorithm>
#include <numeric>

#include "backends/tosa/lowering/lowerings.hpp"
#include "base/fail.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/shapes.hpp"

namespace ulna::tosa {
namespace {

// Level 8K.
constexpr int64_t max_reach = 8192;
constexpr int64_t max_enlargement = 256;

/// A group is three slices and a convolution, each with constant operands of its own.
constexpr size_t bytes_per_group = 8 * (sizeof(Operator) + sizeof(Declaration));

Type sum_type(Type input) {
  if (input == Type::int8) return Type::int32;
  return input == Type::int16 ? Type::int48 : input;
}

Operand filled(const Emitter& e, Type type, const Shape& shape, int64_t value) {
  e.context().require_room(shape.elements(), sizeof(value));
  return Emitter::integers(type, shape, std::vector(shape.elements(), value));
}

/// A window as TOSA wants it: ending exactly where its padded input does.
struct FittedWindow {
  Operand input;
  Attributes attributes;
  /// With the input's channels.
  Shape output;

  FittedWindow(Emitter& e, const Operand& x, const Window& window)
      : attributes{.stride = window.stride, .dilation = window.dilation}, output(x.shape) {
    Shape used = x.shape;
    for (int axis = 0; axis < window.rank(); ++axis) {
      check_supported(window.reach(axis) + window.dilation[axis] - 1 <= max_reach,
                      "takes windows of at most {}", max_reach);
      const int64_t before = window.pad_before[axis];
      const int64_t room = before + x.shape[axis + 1] + window.pad_after[axis] - window.reach(axis);
      const int64_t after = window.pad_after[axis] - room % window.stride[axis];
      output[axis + 1] = room / window.stride[axis] + 1;
      used[axis + 1] += std::min<int64_t>(after, 0);
      check_supported(used[axis + 1] > 0, "has no window that reads only padding");
      attributes.pad.push_back(before);
      attributes.pad.push_back(std::max<int64_t>(after, 0));
    }
    input = e.slice(x, Shape::filled(x.rank(), 0), used);
  }
};

/// The operands of every kind of convolution.
struct Convolution {
  Operand input;
  Operand weights;
  Operand bias;
  Operand input_zero;
  Operand weight_zero;

  static Convolution of(const Site& site, const Operand& input, const Operand& weights) {
    const Type sums = sum_type(input.type);
    Convolution layer{input, weights, {}, site.zero_point(0), site.zero_point(1)};
    if (site.node.input_count() < 3) {
      layer.bias = filled(site.e, sums, {weights.shape[0]}, 0);
    } else {
      const TensorView bias = site.node.input(2);
      layer.bias = bias.is_constant() ? constant_of(site.e.context(), bias, sums) : site.input(2);
    }
    return layer;
  }

  Operand add(Emitter& e, Code code, Shape shape, Attributes attributes) const {
    shape[shape.rank() - 1] = bias.shape[0];
    attributes.accumulator = bias.type;
    return e.add(code, {input, weights, bias, input_zero, weight_zero}, bias.type, shape,
                 std::move(attributes));
  }

  /// One convolution for each group, side by side.
  Operand add_groups(Emitter& e, Code code, const Shape& shape, const Attributes& attributes,
                     int64_t groups) const {
    const int last = input.rank() - 1;
    const int64_t channels = input.shape[last] / groups;
    const int64_t filters = weights.shape[0] / groups;
    e.context().require_room(groups, bytes_per_group);
    std::vector<Operand> parts;
    for (int64_t i = 0; i < groups; ++i) {
      e.context().check_cancelled();
      const Convolution part{e.slice(input, last, i * channels, channels),
                             e.slice(weights, 0, i * filters, filters),
                             e.slice(bias, 0, i * filters, filters), input_zero, weight_zero};
      parts.push_back(part.add(e, code, shape, attributes));
    }
    return e.concat(std::move(parts), last);
  }
};

Operand apply_stated_rescales(const Site& site, const Operand& sums) {
  const Operand rows = site.input(3);
  const auto column = [&](int index, Type type) {
    const Operand entries = site.e.slice(rows, 1, index, 1);
    const Declaration list{.type = entries.type, .shape = {rows.shape[0]}, .data = entries.data};
    return Emitter::integers(type, list.shape, list.integers(site.e.context()));
  };
  const bool twice = site.node.input(3).constant().values<int32_t>()[2] == 2;
  return add_rescale(site.e, sums, column(0, Type::int32), column(1, Type::int8), 0,
                     type_of(site.result().type), zero_point_of(site.result()), twice);
}

/// From a product's sums to its result.
Operand finish(const Site& site, const Operand& sums) {
  const TensorInfo& result = site.result();
  if (!result.quantization) return site.bounded(sums);
  if (site.node.input_count() > 3) return site.bounded(apply_stated_rescales(site, sums));
  site.check_rounding();
  const Rounding rounding = site.exact ? Rounding::fixed_point : Rounding::nearest_even;
  std::vector<Multiplier> multipliers;
  for (const auto& channel : fixed_point::product_rescales(site.node.context(), rounding,
                                                           site.info(0), site.info(1), result)) {
    multipliers.push_back(channel.fixed);
  }
  if (!site.info(1).quantization.per_channel()) multipliers.resize(1);
  return site.bounded(site.narrow(sums, multipliers));
}

Operand swap_last_axes(Emitter& e, const Operand& x) {
  Shape order = x.shape;
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return e.transpose(x, order);
}

/// TOSA's average leaves padding out of its count, so padding that counts becomes input.
Operand absorb_counted_padding(const op::Pool& op, const Site& site, Window& window) {
  Shape before = Shape::filled(4, 0);
  Shape after = before;
  for (int axis = 0; axis < op.counted_before.rank(); ++axis) {
    before[axis + 1] = std::min(op.counted_before[axis], window.pad_before[axis]);
    after[axis + 1] = std::min(op.counted_after[axis], window.pad_after[axis]);
    window.pad_before[axis] -= before[axis + 1];
    window.pad_after[axis] -= after[axis + 1];
  }
  return site.e.pad(site.input(), before, after, site.zero_point());
}

Operand average_pool(const op::Pool& op, const Site& site) {
  Window window = op.window;
  const Operand x = absorb_counted_padding(op, site, window);
  const bool quantized = static_cast<bool>(site.info().quantization);
  const bool same = site.info().quantization == site.result().quantization;
  if (quantized) site.check_rounding(same);
  if (!same) {
    check_supported(window.pad_before == Shape{0, 0} && window.pad_after == Shape{0, 0},
                    "can't both pad an average and change its scale");
    return site.narrow(
        sum_windows(site.e, x, window, site.zero_point()),
        site.scale() / site.result_scale() / static_cast<double>(window.size.elements()));
  }
  // LiteRT averages stored values, and takes ties away from their zero.
  check_supported(!site.exact || site.info().type != DataType::uint8,
                  "can't round an average of uint8 as `exact` asks");
  FittedWindow fitted(site.e, x, window);
  fitted.attributes.kernel = window.size;
  fitted.attributes.accumulator = quantized ? Type::int32 : Type::float32;
  const Operand zero = Emitter::number(x.type, 0);
  return site.e.add(Code::avg_pool2d, {fitted.input, zero, zero}, x.type, fitted.output,
                    fitted.attributes);
}

/// One axis of a RESIZE. Output `i` falls at `(i * step + offset) / unit`.
struct ResizeAxis {
  int64_t unit;
  int64_t step;
  int64_t offset;
  int64_t border = 0;

  ResizeAxis(const Sampling& sampling, int64_t extent, bool nearest)
      : unit(sampling.denominator), step(sampling.step), offset(sampling.offset) {
    const int64_t size = sampling.size;
    check_supported(std::max({unit, step, std::abs(offset)}) <= INT32_MAX,
                    "has no resize with so fine a scale");
    if (extent == 1) {
      unit = size;
      step = 1;
      offset = 0;
    } else if (nearest) {
      // TOSA takes the closest pixel, and the core the one before.
      offset = 2 * offset - unit;
      unit *= 2;
      step *= 2;
    }
    if (size == 1) step = unit;
    const int64_t common = std::gcd(std::gcd(unit, step), offset);
    unit /= common;
    step /= common;
    offset /= common;
    border = (size - 1) * step + offset - (extent - 1) * unit;
    check_supported(unit <= max_enlargement * step, "enlarges at most {} times", max_enlargement);
  }
};

}  // namespace

Operand multiply_matrices(Emitter& e, const Operand& a, const Operand& b, const Operand& a_zero,
                          const Operand& b_zero) {
  const Shape batch = broadcast_shapes(batch_of(a.shape), batch_of(b.shape));
  const auto with_batch = [&](int64_t rows, int64_t columns) {
    Shape shape = batch;
    shape.push_back(rows);
    shape.push_back(columns);
    return shape;
  };
  const auto stacked = [&](const Operand& x) {
    const int64_t rows = x.shape[x.rank() - 2];
    return e.reshape(e.broadcast(x, with_batch(rows, x.shape.back())),
                     {batch.elements(), rows, x.shape.back()});
  };
  const int64_t rows = a.shape[a.rank() - 2];
  const Operand product = e.add(Code::matmul, {stacked(a), stacked(b), a_zero, b_zero},
                                sum_type(a.type), {batch.elements(), rows, b.shape.back()});
  return e.reshape(product, with_batch(rows, b.shape.back()));
}

Operand sum_windows(Emitter& e, const Operand& x, const Window& window, const Operand& zero) {
  const FittedWindow fitted(e, x, window);
  const int64_t channels = x.shape.back();
  const Convolution ones{
      fitted.input, filled(e, Type::int8, {window.size[0], window.size[1], channels, 1}, 1),
      filled(e, sum_type(x.type), {channels}, 0), zero, Emitter::number(Type::int8, 0)};
  return ones.add(e, Code::depthwise_conv2d, fitted.output, fitted.attributes);
}

Operand emit(const op::Conv& op, const Site& site) {
  Emitter& e = site.e;
  const Window& window = op.window;
  const FittedWindow fitted(e, site.input(), window);
  const int64_t groups = op.groups;
  Convolution layer = Convolution::of(site, fitted.input, site.input(1));
  Operand sums;
  if (window.rank() == 2 && groups > 1 && groups == site.info().shape.back()) {
    layer.weights =
        e.reshape(e.transpose(layer.weights, {1, 2, 3, 0}),
                  {window.size[0], window.size[1], groups, layer.weights.shape[0] / groups});
    sums = layer.add(e, Code::depthwise_conv2d, fitted.output, fitted.attributes);
  } else {
    const Code code = window.rank() == 2 ? Code::conv2d : Code::conv3d;
    sums = layer.add_groups(e, code, fitted.output, fitted.attributes, groups);
  }
  return finish(site, sums);
}

Operand emit(const op::TransposedConv& op, const Site& site) {
  const Window& window = op.window;
  check_supported(window.dilation == Shape{1, 1},
                  "has only 2-D transposed convolution, without dilation");
  const Attributes attributes{.kernel = window.size,
                              .stride = window.stride,
                              .pad = {-window.pad_before[0], -window.pad_after[0],
                                      -window.pad_before[1], -window.pad_after[1]}};
  const Convolution layer = Convolution::of(site, site.input(), site.input(1));
  return finish(site, layer.add_groups(site.e, Code::transpose_conv2d, site.result().shape,
                                       attributes, op.groups));
}

Operand emit(const op::MatMul& op, const Site& site) {
  Emitter& e = site.e;
  const Operand a = site.input(0);
  const Operand b = site.input(1);
  if (b.data && batch_of(b.shape).elements() == 1) {
    // Compilers pack constant weights only for convolutions.
    const int64_t depth = a.shape.back();
    const Operand pixels = e.reshape(a, {1, a.shape.elements() / depth, 1, depth});
    const Operand filters = e.reshape(op.transposed_b ? b : swap_last_axes(e, b),
                                      {site.result().shape.back(), 1, 1, depth});
    const Attributes pointwise = FittedWindow(e, pixels, Window::dense({1, 1})).attributes;
    const Operand sums =
        Convolution::of(site, pixels, filters).add(e, Code::conv2d, pixels.shape, pointwise);
    return e.reshape(finish(site, sums), site.result().shape);
  }
  Operand sums = multiply_matrices(e, a, op.transposed_b ? swap_last_axes(e, b) : b,
                                   site.zero_point(0), site.zero_point(1));
  if (site.node.input_count() > 2) sums = e.binary(Code::add, sums, site.input(2));
  return finish(site, sums);
}

Operand emit(const op::Pool& op, const Site& site) {
  const Window& window = op.window;
  check_supported(window.dilation == Shape{1, 1}, "has only 2-D pooling, without dilation");
  if (op.kind == PoolKind::average) return site.bounded(average_pool(op, site));
  check_supported(op.kind == PoolKind::maximum, "has no form of {}", site.node.name());
  FittedWindow fitted(site.e, site.input(), window);
  fitted.attributes.kernel = window.size;
  fitted.attributes.nan_mode = NanMode::propagate;
  return site.bounded(site.e.add(Code::max_pool2d, {fitted.input}, fitted.input.type, fitted.output,
                                 fitted.attributes));
}

Operand emit(const op::Resize& op, const Site& site) {
  const Operand x = site.input();
  const bool nearest = op.kind == ResizeKind::nearest;
  const bool widens = !nearest && !is_float(site.info().type);
  if (widens) site.check_rounding(false);
  const ResizeAxis rows(op.rows, x.shape[1], nearest);
  const ResizeAxis columns(op.columns, x.shape[2], nearest);
  Operand resized =
      site.e.add(Code::resize,
                 {x, Emitter::list(Shape{rows.unit, rows.step, columns.unit, columns.step}),
                  Emitter::list(Shape{rows.offset, columns.offset}),
                  Emitter::list(Shape{rows.border, columns.border})},
                 widens ? sum_type(x.type) : x.type, site.result().shape,
                 {.mode = nearest ? ResizeMode::nearest : ResizeMode::bilinear});
  if (!widens) return resized;
  const Multiplier divisor =
      fixed_point::quantize_multiplier(1 / static_cast<double>(rows.unit * columns.unit));
  return site.rescale(resized, {&divisor, 1}, 0, x.type, 0);
}

}  // namespace ulna::tosa
