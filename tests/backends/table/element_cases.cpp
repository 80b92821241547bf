#include <array>
#include <cmath>
#include <vector>

#include "base/data_type.hpp"
#include "tests/backends/table/cases.hpp"

// The element-wise, reducing and indexing operators, in every type and along any axes.

namespace ulna::test {
namespace {

DataType any_integer(Draw& draw) {
  using enum DataType;
  return draw.one_of({int8, uint8, int16, uint16, int32, int32, uint32, int64, int64, uint64});
}

DataType any_number(Draw& draw) {
  return draw.chance() ? any_integer(draw)
                       : draw.one_of({DataType::float32, DataType::float32, DataType::float64});
}

DataType any_type(Draw& draw) {
  return draw.chance(0.8) ? any_number(draw)
                          : draw.one_of({DataType::boolean, DataType::float16, DataType::bfloat16});
}

int any_axis(Draw& draw, const Shape& shape) {
  return static_cast<int>(draw.between(0, shape.rank() - 1));
}

/// An input that broadcasts to `shape`.
ValueId part_of(Draw& draw, Shape shape, const Encoding& encoding) {
  if (draw.chance()) {
    for (int64_t& extent : shape) extent = draw.chance() ? 1 : extent;
  }
  return draw.tensor(shape, encoding);
}

/// An input whose elements reach the ends of its type.
ValueId wide_ranging(Draw& draw, const Shape& shape, DataType type) {
  const ValueId x = part_of(draw, shape, {type});
  if (type == DataType::boolean || size_of(type) == 1 || draw.chance()) return x;
  if (is_float(type)) {
    const ValueId scaled =
        draw.binary(BinaryKind::multiply, x, draw.one_of({300.0, 7e4, 3e9, 2e19}));
    return size_of(type) == 2 ? x : scaled;
  }
  return draw.binary(BinaryKind::shift_left, x, 8.0 * static_cast<double>(size_of(type) - 1));
}

ValueId rare_functions(Draw& draw) {
  using enum UnaryKind;
  const ValueId x = draw.binary(BinaryKind::multiply, draw.floats(draw.any_shape()), 1.25);
  return draw.unary(draw.one_of({sign, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh}), x);
}

ValueId float_pairs(Draw& draw) {
  using enum BinaryKind;
  const Shape shape = draw.any_shape();
  const DataType type = draw.chance(0.7) ? DataType::float32 : DataType::float64;
  const auto operand = [&] {
    const ValueId x = draw.binary(multiply, part_of(draw, shape, {type}), 4);
    return draw.chance() ? x : draw.unary(UnaryKind::floor, x);
  };
  const BinaryKind kind = draw.one_of(
      {power, power, atan2, floor_divide, remainder, modulo, add, divide, minimum, less_equal});
  return draw.binary(kind, operand(), operand());
}

ValueId integer_functions(Draw& draw) {
  using enum UnaryKind;
  const ValueId x = wide_ranging(draw, draw.any_shape(), any_integer(draw));
  if (draw.chance(0.3))
    return draw.clamp(x,
                      {draw.one_of({-HUGE_VAL, 3.0}), draw.one_of({100.0, 0x1p24 + 1, HUGE_VAL})});
  return draw.unary(draw.one_of({abs, negate, sign, bitwise_not}), x);
}

ValueId integer_pairs(Draw& draw) {
  using enum BinaryKind;
  const Shape shape = draw.any_shape();
  const DataType type = any_integer(draw);
  const BinaryKind kind =
      draw.one_of({add, subtract, multiply, divide, floor_divide, remainder, modulo, minimum,
                   maximum, bitwise_and, bitwise_or, bitwise_xor, shift_left, shift_right, equal,
                   not_equal, less, less_equal});
  ValueId b = part_of(draw, shape, {type});
  if (kind >= divide && kind <= modulo) b = draw.binary(bitwise_or, b, 1);
  const Bounds bounds = !is_comparison(kind) && draw.chance(0.2) ? Bounds{0, 99} : Bounds{};
  return draw.add(op::Binary{kind, bounds}, {wide_ranging(draw, shape, type), b});
}

ValueId logic(Draw& draw) {
  using enum BinaryKind;
  const Shape shape = draw.any_shape();
  const auto mask = [&] { return draw.binary(less, part_of(draw, shape, {}), 0); };
  const ValueId holds =
      draw.binary(draw.one_of({bitwise_and, bitwise_or, bitwise_xor, equal, not_equal, less}),
                  draw.unary(UnaryKind::bitwise_not, mask()), mask());
  const Encoding encoding{any_number(draw)};
  return draw.add(op::Select{},
                  {holds, part_of(draw, shape, encoding), part_of(draw, shape, encoding)});
}

ValueId casts(Draw& draw) {
  const DataType from = any_type(draw);
  ValueId x = wide_ranging(draw, draw.any_shape(), from);
  // NaN, and zeros of both signs.
  if (from == DataType::float32 && draw.chance(0.3))
    x = draw.unary(draw.one_of({UnaryKind::sqrt, UnaryKind::round}), x);
  DataType to = any_type(draw);
  while (to == from) to = any_type(draw);
  return draw.cast(x, to);
}

ValueId requantize(Draw& draw) {
  using enum DataType;
  const Shape shape = draw.any_shape();
  const auto encoding = [&](bool per_channel) -> Encoding {
    const DataType type = draw.one_of({int8, uint8, int16, uint16});
    const int axis = any_axis(draw, shape);
    std::vector<float> scales(per_channel ? shape[axis] : 1);
    std::vector<int32_t> zero_points(scales.size());
    for (float& scale : scales) scale = draw.real(0.5F, 2) / (size_of(type) == 1 ? 128 : 32768);
    for (int32_t& zero_point : zero_points) {
      zero_point = static_cast<int32_t>(draw.between(static_cast<int64_t>(lowest_value(type)),
                                                     static_cast<int64_t>(highest_value(type))));
    }
    return {type, {scales, zero_points, axis}};
  };
  const bool per_channel = draw.chance();
  if (draw.chance(0.1)) {
    const ValueId sums = draw.tensor(shape, {int32, {0.01F, 0}});
    return draw.add(op::Rescale{{0, 90}}, {sums}, draw.quantized(draw.byte_type(), 0.013F));
  }
  ValueId x = draw.add(op::Quantize{draw.rounding()}, {draw.floats(shape)}, encoding(per_channel));
  if (!per_channel && draw.chance()) x = draw.add(op::Rescale{}, {x}, encoding(false));
  return draw.chance() ? x : draw.add(op::Dequantize{}, {x});
}

/// Nodes that feed each other at random, some of which join and some of which can't.
ValueId chains(Draw& draw) {
  using enum BinaryKind;
  Shape shape = draw.any_shape();
  if (draw.chance(0.2)) shape = {2, draw.between(200, 2000), draw.between(1, 5)};
  ValueIds values{draw.floats(shape)};
  const auto earlier = [&] { return values[draw.between(0, std::ssize(values) - 1)]; };
  const auto other = [&] { return draw.chance() ? earlier() : part_of(draw, shape, {}); };
  for (int64_t count = draw.between(2, 24); count > 0; --count) {
    const ValueId x = values.back();
    if (draw.chance(0.2)) {
      values.push_back(draw.add(op::Select{}, {draw.binary(less, earlier(), x), x, other()}));
    } else if (draw.chance(0.1)) {
      const ValueId gap = draw.binary(subtract, x, other());
      values.push_back(
          draw.binary(divide, x, draw.binary(add, draw.binary(multiply, gap, gap), 1)));
    } else if (draw.chance(0.2)) {
      const DataType type = draw.one_of({DataType::float64, DataType::float16});
      values.push_back(draw.cast(draw.cast(x, type), DataType::float32));
    } else {
      values.push_back(draw.binary(draw.one_of({add, subtract, multiply, maximum}), x, other()));
    }
  }
  return values.back();
}

ValueId any_reduction(Draw& draw) {
  using enum ReduceKind;
  Shape shape = draw.any_shape();
  if (draw.chance(0.1)) shape = {draw.between(1, 600), draw.one_of<int64_t>({3, 1100, 4200})};
  Axes axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (draw.chance()) axes.insert(axis);
  }
  const ReduceKind kind = draw.one_of({sum, mean, product, minimum, maximum});
  if (kind != product && draw.chance(0.3)) {
    const Encoding encoding = draw.quantized(draw.byte_type(), 0.05F);
    const ValueId x = draw.tensor(shape, encoding);
    if (kind > mean) return draw.add(op::Reduce{kind, axes}, {x});
    return draw.add(op::Reduce{kind, axes, draw.rounding()}, {x},
                    draw.quantized(encoding.type, kind == sum ? 0.9F : 0.02F));
  }
  ValueId x = draw.tensor(shape, {any_number(draw)});
  if (kind > product && draw.chance(0.2))
    x = draw.binary(BinaryKind::less, x, is_float(draw.type(x)) ? 0.9 : 120);
  if (is_float(draw.type(x)) && kind <= product) {
    // Near 1, so that neither sums cancel nor products vanish.
    x = draw.binary(BinaryKind::add, draw.binary(BinaryKind::multiply, x, 0.01), 1);
  }
  return draw.add(op::Reduce{kind == product && shape.elements() > 5000 ? sum : kind, axes}, {x});
}

ValueId cumulate(Draw& draw) {
  const Shape shape = draw.any_shape();
  const op::Cumulate op{draw.one_of({ReduceKind::sum, ReduceKind::product}), any_axis(draw, shape),
                        draw.chance(), draw.chance()};
  return draw.add(op, {draw.tensor(shape, {any_number(draw)})});
}

ValueId any_top_k(Draw& draw) {
  Shape shape = draw.any_shape();
  int axis = any_axis(draw, shape);
  if (draw.chance(0.4)) {
    shape = {2, draw.between(1, 5000)};
    axis = draw.chance(0.8) ? 1 : 0;
  }
  ValueId x = draw.tensor(shape, {any_number(draw)});
  // Ties and zeros of both signs, or NaN.
  if (is_float(draw.type(x)))
    x = draw.unary(draw.one_of({UnaryKind::round, UnaryKind::sqrt, UnaryKind::negate}), x);
  const int64_t most = std::min(draw.one_of<int64_t>({1, 10, 80, 5000}), shape[axis]);
  return draw.add_all(op::TopK{axis, draw.between(1, most), draw.chance()},
                      {x})[draw.between(0, 1)];
}

/// Index `i` suits an axis of `extents[i % extents.size()]`.
ValueId indices_into(Draw& draw, const Shape& shape, std::span<const int64_t> extents) {
  std::vector<int64_t> values(shape.elements());
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t extent = extents[i % extents.size()];
    values[i] = draw.between(-extent, extent - 1);
  }
  return draw.integers({draw.one_of({DataType::int32, DataType::int64}), shape}, values);
}

ScatterKind any_scatter(Draw& draw) {
  using enum ScatterKind;
  return draw.one_of({replace, replace, add, multiply, minimum, maximum});
}

/// Sometimes the result of a step, which a scatter may then overwrite.
ValueId scattered_into(Draw& draw, const Shape& shape) {
  const ValueId x = draw.tensor(shape, {any_number(draw)});
  return draw.chance() ? x : draw.unary(UnaryKind::negate, x);
}

ValueId indexed_elements(Draw& draw) {
  const Shape shape = draw.any_shape();
  const int axis = any_axis(draw, shape);
  Shape part = shape;
  for (int64_t& extent : part) extent = draw.chance(0.7) ? extent : draw.between(1, extent);
  part[axis] = draw.between(1, 20);
  const ValueId x = scattered_into(draw, shape);
  const ValueId indices = indices_into(draw, part, std::span(shape).subspan(axis, 1));
  if (draw.chance(0.4)) return draw.add(op::GatherElements{axis}, {x, indices});
  return draw.add(op::ScatterElements{any_scatter(draw), axis},
                  {x, indices, draw.tensor(part, draw.encoding(x))});
}

ValueId indexed_slices(Draw& draw) {
  const Shape shape = draw.any_shape();
  const bool gathers = draw.chance(0.4);
  const int batch_axes = gathers ? any_axis(draw, shape) : 0;
  const int64_t depth = draw.between(1, shape.rank() - batch_axes);
  Shape tuples = Shape(std::span(shape).first(batch_axes));
  tuples.push_back(shape.elements() < 500 ? draw.between(1, 1200) : draw.between(1, 9));
  tuples.push_back(depth);
  const ValueId x = scattered_into(draw, shape);
  const ValueId indices = indices_into(draw, tuples, std::span(shape).subspan(batch_axes, depth));
  const ValueId gathered = draw.add(op::GatherSlices{batch_axes}, {x, indices});
  if (gathers) return gathered;
  return draw.add(op::ScatterSlices{any_scatter(draw)},
                  {x, indices, draw.tensor(draw.shape(gathered), draw.encoding(x))});
}

ValueId long_gather(Draw& draw) {
  const Shape shape{draw.between(1, 40), draw.between(600, 1500), draw.between(1, 3)};
  std::vector<int64_t> places(draw.between(17, 590));
  for (size_t i = 0; i < places.size(); ++i) places[i] = 5 + static_cast<int64_t>(i);
  if (draw.chance()) places.back() = -1;
  return draw.add(op::Gather{1}, {draw.tensor(shape, {any_number(draw)}),
                                  draw.integers({DataType::int64, {std::ssize(places)}}, places)});
}

ValueId find_true(Draw& draw) {
  const ValueId x = draw.floats({draw.between(1, 300)});
  const ValueId mask = draw.binary(BinaryKind::less, x, draw.one_of({-1.0, -0.9, 0.0, 1.0}));
  return draw.add_all(op::FindTrue{}, {mask})[draw.between(0, 1)];
}

ValueId unique(Draw& draw) {
  ValueId x = draw.tensor({draw.between(1, 300), draw.between(1, 3)}, {any_number(draw)});
  if (is_float(draw.type(x))) {
    x = draw.unary(UnaryKind::round, draw.chance() ? x : draw.unary(UnaryKind::sqrt, x));
  } else if (draw.chance()) {
    x = draw.binary(BinaryKind::shift_right, x, 6);
  }
  return draw.add_all(op::Unique{draw.chance()}, {x})[draw.between(0, 3)];
}

ValueId transposition(Draw& draw) {
  const Shape shape{draw.between(1, 2), draw.between(2, 70), draw.between(2, 70)};
  return draw.transpose(draw.tensor(shape, {any_number(draw)}), {0, 2, 1});
}

ValueId wide_padding(Draw& draw) {
  const ValueId x = draw.tensor(draw.any_shape(), {any_number(draw)});
  op::Pad op{draw.shape(x), draw.shape(x)};
  for (int64_t& amount : op.before) amount = draw.one_of({0, 0, 3});
  for (int64_t& amount : op.after) amount = draw.one_of({0, 0, 1});
  op.after[op.after.rank() - 1] = draw.one_of({0, 0, 2, 600});
  return draw.add(op, {x, draw.tensor({}, draw.encoding(x))});
}

constexpr std::array cases{
    Case{"rare_functions", 40, rare_functions},
    Case{"float_pairs", 60, float_pairs},
    Case{"integer_functions", 60, integer_functions},
    Case{"integer_pairs", 300, integer_pairs},
    Case{"logic", 40, logic},
    Case{"casts", 400, casts},
    Case{"requantize", 80, requantize},
    Case{"chains", 60, chains},
    Case{"any_reduction", 200, any_reduction},
    Case{"cumulate", 60, cumulate},
    Case{"any_top_k", 120, any_top_k},
    Case{"indexed_elements", 80, indexed_elements},
    Case{"indexed_slices", 80, indexed_slices},
    Case{"long_gather", 12, long_gather},
    Case{"find_true", 16, find_true},
    Case{"unique", 40, unique},
    Case{"transposition", 60, transposition},
    Case{"wide_padding", 40, wide_padding},
};

}  // namespace

std::span<const Case> element_cases() {
  return cases;
}

}  // namespace ulna::test
