#include <algorithm>
#include <array>
#include <numeric>

#include "base/data_type.hpp"
#include "tests/backends/table/cases.hpp"

namespace ulna::test {
namespace {

Shape broadcast_part(Draw& draw, Shape shape) {
  if (draw.chance(0.3)) return shape;
  for (int64_t& extent : shape) extent = draw.chance() ? 1 : extent;
  if (draw.chance()) shape.erase(0);
  return shape;
}

Axes neighbouring_axes(Draw& draw, int rank) {
  const auto first = static_cast<int>(draw.between(0, rank - 1));
  return Axes::range(first, static_cast<int>(draw.between(first + 1, rank)));
}

Encoding any_bytes(Draw& draw) {
  return draw.quantized(draw.byte_type(), draw.real(0.02F, 0.1F));
}

Encoding any_width(Draw& draw) {
  return {draw.one_of(
      {DataType::float32, DataType::float32, DataType::uint8, DataType::int16, DataType::int64})};
}

ValueId unary(Draw& draw) {
  using enum UnaryKind;
  const UnaryKind kind = draw.one_of({abs,          negate,     ceil, floor,     round, reciprocal,
                                      sqrt,         rsqrt,      exp,  log,       erf,   tanh,
                                      sigmoid,      softplus,   gelu, gelu_tanh, swish, hard_swish,
                                      hard_sigmoid, leaky_relu, elu,  sin,       cos});
  const ValueId x = draw.binary(BinaryKind::multiply, draw.floats(draw.any_shape()), 8);
  return draw.add(op::Unary{kind, 0.2F, 0.4F}, {x});
}

ValueId binary(Draw& draw) {
  using enum BinaryKind;
  const BinaryKind kind = draw.one_of({add, subtract, multiply, divide, minimum, maximum, prelu});
  const Shape shape = draw.any_shape();
  const ValueId a = draw.floats(broadcast_part(draw, shape));
  const Shape other = broadcast_part(draw, shape);
  return draw.add(op::Binary{kind, draw.bounds({})},
                  {a, draw.chance() ? draw.floats(other) : draw.weights(other)});
}

ValueId quantized_binary(Draw& draw) {
  using enum BinaryKind;
  const Shape shape = draw.any_shape();
  const DataType type = draw.byte_type();
  const auto operand = [&] {
    return draw.tensor(broadcast_part(draw, shape), draw.quantized(type, draw.real(0.02F, 0.1F)));
  };
  const Encoding result = draw.quantized(type, draw.chance(0.1) ? 1e-4F : draw.real(0.05F, 0.3F));
  return draw.add(
      op::Binary{draw.one_of({add, subtract, multiply}), draw.bounds(result), draw.rounding()},
      {operand(), operand()}, result);
}

/// The exact kernels estimate in floats, so these must meet nearly every pair of bytes, and ties.
ValueId exact_pairs(Draw& draw) {
  using enum BinaryKind;
  const DataType type = draw.byte_type();
  const auto encoding = [&] {
    return draw.quantized(
        type, draw.chance(0.3) ? draw.one_of({0.03125F, 0.0625F, 0.25F}) : draw.real(0.01F, 0.3F));
  };
  const op::Binary op{draw.one_of({add, subtract, multiply}), {}, Rounding::fixed_point};
  return draw.add(op, {draw.tensor({400, 1}, encoding()), draw.tensor({400}, encoding())},
                  encoding());
}

ValueId short_rows(Draw& draw) {
  const Encoding encoding = draw.any_encoding();
  const int64_t batch = draw.between(1, 2);
  const int64_t channels = draw.between(2, 31);
  ValueIds inputs{draw.tensor({batch, draw.between(256, 3000), channels}, encoding),
                  draw.tensor({draw.one_of<int64_t>({1, batch}), 1, channels}, encoding)};
  if (draw.chance()) std::swap(inputs[0], inputs[1]);
  return draw.add(op::Binary{BinaryKind::subtract}, inputs);
}

ValueId compare_and_select(Draw& draw) {
  using enum BinaryKind;
  const Shape shape = draw.any_shape();
  const auto operand = [&] {
    return draw.unary(UnaryKind::round, draw.floats(broadcast_part(draw, shape)));
  };
  const ValueId holds = draw.add(op::Binary{draw.one_of({equal, not_equal, less, less_equal})},
                                 {operand(), operand()});
  return draw.add(op::Select{}, {holds, operand(), operand()});
}

ValueId indices_and_masks(Draw& draw) {
  using enum BinaryKind;
  const Shape shape = draw.any_shape();
  const DataType type = draw.one_of({DataType::int8, DataType::int32, DataType::int64});
  const auto operand = [&] { return draw.tensor(broadcast_part(draw, shape), {type}); };
  const auto test = [&] {
    return draw.binary(draw.one_of({equal, not_equal, less, less_equal}), operand(), operand());
  };
  const ValueId mask = draw.binary(draw.one_of({bitwise_and, bitwise_or}), test(), test());
  const ValueId x =
      draw.binary(draw.one_of({add, subtract, multiply, minimum, maximum}), operand(), operand());
  const ValueId chosen = draw.add(op::Select{}, {mask, x, operand()});
  if (type == DataType::int8) return chosen;
  return draw.cast(
      draw.chance(0.2) ? mask : chosen,
      draw.one_of({DataType::float32, DataType::int32, DataType::int64, DataType::boolean}));
}

ValueId int16_arithmetic(Draw& draw) {
  using enum BinaryKind;
  const Shape shape = draw.any_shape();
  const auto encoding = [&] { return draw.quantized(DataType::int16, draw.real(2e-5F, 6e-5F)); };
  const auto operand = [&] {
    return draw.add(op::Quantize{}, {draw.floats(broadcast_part(draw, shape))}, encoding());
  };
  ValueId x = draw.add(op::Binary{draw.one_of({add, subtract, multiply})}, {operand(), operand()},
                       encoding());
  x = draw.add(op::Rescale{{-30000, 31000}}, {draw.clamp(x, {-20000, HUGE_VAL})}, encoding());
  if (draw.chance(0.3)) x = draw.add(op::Lookup{}, {x, draw.weights({65536}, encoding())});
  return draw.chance() ? x : draw.add(op::Dequantize{}, {x});
}

ValueId quantize(Draw& draw) {
  // Sixteenths over a scale of one eighth make many ties.
  const ValueId x = draw.add(
      op::Dequantize{}, {draw.tensor(draw.any_shape(), draw.quantized(draw.byte_type(), 0.0625F))});
  return draw.add(op::Quantize{draw.rounding()}, {x},
                  draw.quantized(draw.byte_type(), draw.one_of({0.125F, 0.037F})));
}

ValueId table(Draw& draw) {
  const ValueId x = draw.tensor(draw.any_shape(), any_bytes(draw));
  const Encoding result = any_bytes(draw);
  if (draw.chance()) return draw.add(op::Lookup{}, {x, draw.weights({256}, result)});
  return draw.add(op::Rescale{draw.bounds(result), draw.rounding()}, {x}, result);
}

ValueId cast(Draw& draw) {
  using enum DataType;
  const DataType type = draw.one_of({float32, float32, int8, uint8, int32});
  ValueId x = draw.tensor(draw.any_shape(), {type});
  if (type == float32)
    x = draw.cast(draw.binary(BinaryKind::multiply, x, draw.one_of({1e-5, 1.0, 1e5})), float16);
  return draw.cast(x, float32);
}

ValueId pool(Draw& draw) {
  const Encoding encoding = draw.any_encoding();
  const Shape shape = draw.image(draw.channels());
  op::Pool op{draw.one_of({PoolKind::maximum, PoolKind::average}), draw.window(shape, 9)};
  op.bounds = draw.bounds(encoding);
  if (op.kind == PoolKind::average && encoding.quantization) op.rounding = draw.rounding();
  if (op.kind == PoolKind::average && draw.chance()) {
    op.counted_before = op.window.pad_before;
    op.counted_after = op.window.pad_after;
  }
  return draw.add(op, {draw.tensor(shape, encoding)});
}

ValueId reduce(Draw& draw) {
  using enum ReduceKind;
  const Shape shape = draw.any_shape();
  const Axes axes = neighbouring_axes(draw, shape.rank());
  if (draw.chance())
    return draw.add(op::Reduce{draw.one_of({sum, mean, minimum, maximum}), axes},
                    {draw.floats(shape)});
  const Encoding encoding = any_bytes(draw);
  const ValueId x = draw.tensor(shape, encoding);
  if (draw.chance(0.3)) return draw.add(op::Reduce{maximum, axes}, {x});
  return draw.add(op::Reduce{draw.one_of({sum, mean}), axes, draw.rounding()}, {x},
                  draw.quantized(encoding.type, 0.11F));
}

ValueId softmax(Draw& draw) {
  const Shape shape = draw.any_shape();
  const int last = shape.rank() - 1;
  if (draw.chance(0.3)) {
    return draw.add(op::Softmax{last}, {draw.tensor(shape, draw.quantized(DataType::int8, 0.1F))},
                    int8(1.0F / 256, -128));
  }
  const op::Softmax op{static_cast<int>(draw.between(0, last)), draw.real(1, 9), draw.chance(0.3)};
  return draw.add(op, {draw.floats(shape)});
}

ValueId normalize(Draw& draw) {
  const Shape shape = draw.any_shape();
  const Axes axes = neighbouring_axes(draw, shape.rank());
  const bool by_line = !axes.contains(shape.rank() - 1) && draw.chance();
  Shape parameter = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool follows = axes.mask >> axis == 0;
    if (by_line ? !follows : !axes.contains(axis)) parameter[axis] = 1;
  }
  ValueIds inputs{draw.floats(shape)};
  for (int64_t n = draw.between(0, 2); n > 0; --n) {
    inputs.push_back(draw.floats(draw.chance(0.3) ? broadcast_part(draw, shape) : parameter));
  }
  return draw.add(op::Normalize{axes, 0.01F, draw.chance()}, inputs);
}

ValueId top_k(Draw& draw) {
  const Shape shape = draw.any_shape();
  const auto axis = static_cast<int>(draw.between(0, shape.rank() - 1));
  ValueId x = draw.tensor(shape, draw.any_encoding());
  // Ties and zeros of both signs, or NaN.
  if (is_float(draw.type(x)))
    x = draw.unary(draw.one_of({UnaryKind::round, UnaryKind::sqrt, UnaryKind::negate}), x);
  const op::TopK op{axis, draw.between(1, std::min<int64_t>(shape[axis], 12)), draw.chance()};
  return draw.add_all(op, {x})[draw.between(0, 1)];
}

ValueId fourier(Draw& draw) {
  return draw.add(op::Fourier{draw.chance()},
                  {draw.floats({draw.between(1, 40), 1 << draw.between(0, 9), 2})});
}

ValueId resize(Draw& draw) {
  const Shape shape = draw.image(draw.one_of({1, 3, 16, 21}));
  const auto sampling = [&](int64_t extent) {
    const int64_t size = draw.between(1, 40);
    return Sampling{size, 2 * extent, draw.chance() ? extent - size : 0, 2 * size};
  };
  const op::Resize op{draw.one_of({ResizeKind::nearest, ResizeKind::linear}), sampling(shape[1]),
                      sampling(shape[2])};
  return draw.add(op, {draw.tensor(shape, draw.any_encoding())});
}

ValueId view(Draw& draw) {
  const Shape shape = draw.any_shape();
  op::View op{shape, shape, Shape::filled(shape.rank(), 0), Shape::filled(shape.rank(), 1)};
  std::iota(op.axes.begin(), op.axes.end(), 0);
  std::ranges::shuffle(op.axes, draw.random);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t extent = op.shape[axis] = shape[static_cast<int>(op.axes[axis])];
    if (draw.chance(0.7)) continue;
    const int64_t start = op.starts[axis] = draw.between(0, extent - 1);
    const int64_t step = op.steps[axis] = draw.one_of({-1, 0, 1, 2});
    op.shape[axis] = step == 0 ? 5 : step < 0 ? start + 1 : (extent - 1 - start) / step + 1;
  }
  return draw.add(op, {draw.tensor(shape, any_width(draw))});
}

ValueId concat(Draw& draw) {
  Shape shape = draw.any_shape();
  const Encoding encoding = any_width(draw);
  const auto axis = static_cast<int>(draw.between(0, shape.rank() - 1));
  ValueIds parts;
  for (int64_t count = draw.between(2, 4); count > 0; --count) {
    parts.push_back(draw.tensor(shape, encoding));
    shape[axis] = draw.between(1, 9);
  }
  return draw.concat(parts, axis);
}

ValueId pad(Draw& draw) {
  const ValueId x = draw.tensor(draw.any_shape(), any_width(draw));
  op::Pad op{draw.shape(x), draw.shape(x)};
  for (int64_t& amount : op.before) amount = draw.between(0, 2);
  for (int64_t& amount : op.after) amount = draw.between(0, 1);
  return draw.add(op, {x, draw.scalar_like(x, 7)});
}

ValueId gather(Draw& draw) {
  const Shape shape = draw.any_shape();
  const auto axis = static_cast<int>(draw.between(0, shape.rank() - 1));
  const int batch_axes = axis > 0 && draw.chance() ? 1 : 0;
  const Shape indices{batch_axes > 0 ? shape[0] : 2, 3};
  std::vector<int64_t> values(indices.elements());
  for (int64_t& index : values) index = draw.between(-shape[axis], shape[axis] - 1);
  const TensorInfo info{draw.one_of({DataType::int32, DataType::int64}), indices};
  return draw.add(op::Gather{axis, batch_axes},
                  {draw.tensor(shape, any_width(draw)), draw.integers(info, values)});
}

constexpr std::array cases{
    Case{"unary", 120, unary},
    Case{"binary", 80, binary},
    Case{"quantized_binary", 80, quantized_binary},
    Case{"exact_pairs", 30, exact_pairs},
    Case{"short_rows", 16, short_rows},
    Case{"compare_and_select", 24, compare_and_select},
    Case{"indices_and_masks", 60, indices_and_masks},
    Case{"int16_arithmetic", 30, int16_arithmetic},
    Case{"quantize", 24, quantize},
    Case{"table", 24, table},
    Case{"cast", 30, cast},
    Case{"pool", 80, pool},
    Case{"reduce", 80, reduce},
    Case{"softmax", 60, softmax},
    Case{"normalize", 60, normalize},
    Case{"top_k", 50, top_k},
    Case{"fourier", 20, fourier},
    Case{"resize", 50, resize},
    Case{"view", 150, view},
    Case{"concat", 24, concat},
    Case{"pad", 24, pad},
    Case{"gather", 24, gather},
};

}  // namespace

std::span<const Case> other_cases() {
  return cases;
}

}  // namespace ulna::test
