#include <algorithm>
#include <array>
#include <vector>

#include "tests/backends/table/cases.hpp"

// Pools, sampling, signals, suppression, normalisation and linear attention.
namespace ulna::test {
namespace {

Encoding any_activation(Draw& draw) {
  return draw.chance(0.25) ? draw.quantized(DataType::int16, 1e-4F) : draw.any_encoding();
}

/// Floats from `-reach` to `reach`.
ValueId spread_floats(Draw& draw, const Shape& shape, double reach) {
  return draw.binary(BinaryKind::multiply, draw.floats(shape), reach);
}

Window window_over(Draw& draw, const Shape& extents) {
  Window window = Window::dense(extents);
  for (int axis = 0; axis < extents.rank(); ++axis) {
    const bool is_idle = draw.chance(0.2);
    window.size[axis] = is_idle ? 1 : draw.between(1, draw.chance(0.1) ? extents[axis] : 4);
    if (is_idle) continue;
    window.stride[axis] = draw.one_of({1, 1, 2, 2, 3, 5});
    window.dilation[axis] = draw.one_of({1, 1, 1, 2});
    window.pad_before[axis] = draw.between(0, 3);
    window.pad_after[axis] =
        std::max(draw.between(0, 2), window.reach(axis) - extents[axis] - window.pad_before[axis]);
  }
  return window;
}

/// Planes, volumes and long lines, in every kind and type.
ValueId any_pool(Draw& draw) {
  using enum PoolKind;
  const Shape extents =
      draw.one_of<Shape>({{draw.between(1, 9), draw.between(1, 70)},
                          {1, draw.between(200, 900)},
                          {draw.between(1, 6), draw.between(1, 6), draw.between(1, 20)}});
  Shape shape = extents;
  shape.insert(0, draw.between(1, 3));
  shape.push_back(draw.one_of({1, 1, 1, 2, 3, 5, 17, 40}));
  op::Pool op{draw.one_of({maximum, maximum, average, average, arg_maximum}),
              window_over(draw, extents)};
  if (op.kind == arg_maximum)
    return draw.add(op, {draw.unary(UnaryKind::round, spread_floats(draw, shape, 4))});
  const Encoding encoding = any_activation(draw);
  op.bounds = draw.bounds(encoding);
  if (op.kind == average && encoding.quantization) op.rounding = draw.rounding();
  if (op.kind == average && draw.chance()) {
    op.counted_before = op.window.pad_before;
    op.counted_after = op.window.pad_after;
  }
  return draw.add(op, {draw.tensor(shape, encoding)});
}

ValueId overlap_add(Draw& draw) {
  Shape places;
  for (int64_t rank = draw.between(1, 3); rank > 0; --rank)
    places.push_back(draw.between(5, rank == 1 ? 30 : 7));
  op::OverlapAdd op{window_over(draw, Shape::filled(places.rank(), 3))};
  for (int64_t& amount : op.window.pad_after) amount = draw.between(-2, 1);
  places.insert(0, op.window.size.elements());
  places.insert(0, draw.between(1, 3));
  return draw.add(op, {draw.floats(places)});
}

/// Long lines, which go forwards or backwards.
ValueId resize_lines(Draw& draw) {
  const Shape shape{draw.between(1, 3), draw.between(1, 5), draw.between(1, 90),
                    draw.one_of({1, 1, 1, 2, 4})};
  const auto sampling = [&](int64_t extent, int64_t most) {
    const int64_t size = draw.between(1, most);
    return draw.chance(0.1) ? Sampling{size, -extent, size * extent, size}
                            : Sampling{size, 2 * extent, extent - size, 2 * size};
  };
  const op::Resize op{draw.one_of({ResizeKind::nearest, ResizeKind::linear}),
                      sampling(shape[1], 12), sampling(shape[2], 200)};
  return draw.add(op, {draw.tensor(shape, any_activation(draw))});
}

ValueId interpolate(Draw& draw) {
  const Shape shape = draw.any_shape();
  const auto axis = static_cast<int>(draw.between(0, shape.rank() - 1));
  const Shape taps{draw.between(1, 30), draw.between(1, 9)};
  std::vector<int64_t> indices(taps.elements());
  for (int64_t& index : indices) index = draw.between(0, shape[axis] - 1);
  return draw.add(
      op::Interpolate{axis},
      {draw.floats(shape), draw.integers({DataType::int64, taps}, indices), draw.floats(taps)});
}

ValueId warp(Draw& draw) {
  using Warp = op::Warp;
  const Warp op{
      draw.chance(0.8),
      draw.one_of({Warp::Filter::linear, Warp::Filter::nearest, Warp::Filter::cubic}),
      draw.one_of({Warp::Outside::zeros, Warp::Outside::border, Warp::Outside::reflection}),
      draw.one_of(
          {Warp::Coordinates::pixels, Warp::Coordinates::edges, Warp::Coordinates::centres}),
      static_cast<int>(draw.between(1, 3))};
  Shape image{draw.between(1, 2), draw.one_of({1, 3, 8, 9, 37})};
  for (int axis = 0; axis < op.spatial_rank; ++axis) image.insert(1, draw.between(1, 7));
  const double reach = op.coordinates == Warp::Coordinates::pixels ? 8 : draw.one_of({1.2, 4.0});
  const Shape points{image[0], draw.between(1, 150), op.spatial_rank};
  return draw.add(op, {draw.floats(image), spread_floats(draw, points, reach)});
}

ValueId pool_regions(Draw& draw) {
  using enum op::PoolRegions::Kind;
  const Shape image = draw.image(draw.one_of({1, 3, 8, 37}));
  const op::PoolRegions op{draw.one_of({maximum, sampled_maximum, sampled_average}),
                           draw.one_of({1.0F, 0.5F}),
                           draw.chance(),
                           draw.one_of({0, 0, 2, 5}),
                           draw.between(1, 4),
                           draw.between(1, 4)};
  std::vector<int64_t> images(draw.between(1, 6));
  for (int64_t& index : images) index = draw.between(0, image[0] - 1);
  const ValueId corners = spread_floats(draw, {std::ssize(images), 4}, 10);
  return draw.add(op, {draw.floats(image), draw.binary(BinaryKind::add, corners, 8),
                       draw.integers({DataType::int64, {std::ssize(images)}}, images)});
}

/// Lengths with small factors and with large ones, whole or in frames.
ValueId any_fourier(Draw& draw) {
  const op::Fourier op{draw.chance(0.3), draw.chance(), draw.chance(),
                       draw.one_of({0, 0, 1, 7, 90})};
  const int64_t length = draw.one_of<int64_t>({draw.between(1, 40), draw.between(41, 400), 256});
  const int64_t signals = draw.between(1, 20);
  const int64_t parts = op.real ? 1 : 2;
  if (op.hop == 0) return draw.add(op, {draw.floats({signals, length, parts})});
  const Shape samples{draw.between(1, 2), length + signals * op.hop - 1, parts};
  return draw.add(op, {draw.floats(samples), draw.floats({length})});
}

ValueId suppress_overlaps(Draw& draw) {
  const Shape scores{draw.between(1, 2), draw.between(1, 3), draw.between(1, 90)};
  const ValueId boxes = draw.floats({scores[0], scores[2], 4});
  const auto number = [&](double value) { return draw.scalar_like(boxes, value); };
  ValueIds inputs{boxes, draw.floats(scores), number(0.3), number(draw.real(-1, 0.5F))};
  if (draw.chance()) inputs.push_back(number(draw.one_of({0.0, 0.4})));
  const op::SuppressOverlaps op{draw.one_of<int64_t>({1, 5, 100, op::SuppressOverlaps::unlimited})};
  return draw.add_all(op, inputs)[0];
}

ValueId quantized_softmax(Draw& draw) {
  const Shape shape = draw.any_shape();
  const op::Softmax op{static_cast<int>(draw.between(0, shape.rank() - 1)), draw.real(0.5F, 2),
                       draw.chance(), draw.rounding()};
  const DataType type = draw.one_of({DataType::int8, DataType::uint8, DataType::int16});
  const bool is_wide = type == DataType::int16;
  const DataType result = is_wide || draw.chance(0.2) ? DataType::int16 : type;
  const float steps = result == DataType::int16 ? 32768 : 256;
  return draw.add(op, {draw.tensor(shape, draw.quantized(type, is_wide ? 3e-4F : 0.0625F))},
                  draw.quantized(result, (op.log ? 16 : 1) / steps));
}

/// Instance and group norms, with the channels first or last.
ValueId normalize_groups(Draw& draw) {
  Shape shape{draw.between(1, 2), draw.between(1, 20), draw.one_of({1, 1, 2, 10}),
              draw.one_of({5, 49, 300})};
  Shape parameter{draw.chance(0.2) ? shape[0] : 1, shape[1], draw.chance(0.8) ? shape[2] : 1, 1};
  Axes axes = Axes::range(2, 4);
  if (draw.chance()) {
    for (Shape* list : {&shape, &parameter})
      std::rotate(list->begin() + 1, list->end() - 1, list->end());
    axes.mask = Axes::only(1).mask | Axes::only(3).mask;
  }
  ValueIds inputs{draw.floats(shape)};
  for (int64_t n = draw.between(0, 2); n > 0; --n) inputs.push_back(draw.floats(parameter));
  return draw.add(op::Normalize{axes, 0.01F, draw.chance(0.8)}, inputs);
}

ValueId quantized_l2_normalize(Draw& draw) {
  return draw.add(op::QuantizedL2Normalize{},
                  {draw.tensor(draw.any_shape(), draw.quantized(draw.byte_type(), 0.1F))});
}

ValueId linear_attention(Draw& draw) {
  const op::LinearAttention op{0.5F, draw.chance()};
  const int64_t batch = draw.between(1, 2);
  const int64_t steps = draw.between(1, 6);
  const int64_t groups = draw.between(1, 3);
  const int64_t depth = draw.between(1, 20);
  const int64_t width = draw.one_of({1, 7, 32, 77});
  ValueIds inputs{draw.floats({batch, steps, groups * draw.between(1, 2), depth}),
                  spread_floats(draw, {batch, steps, groups, depth}, 0.3),
                  draw.floats({batch, steps, groups, width}),
                  draw.floats({batch, groups, depth, width})};
  if (op.has_decay)
    inputs.push_back(spread_floats(draw, {batch, steps, groups, draw.chance() ? depth : 1}, 0.3));
  if (draw.chance()) inputs.push_back(draw.floats({batch, steps, draw.chance() ? groups : 1}));
  return draw.add_all(op, inputs)[draw.between(0, 1)];
}

constexpr std::array spatial_table{
    Case{"any_pool", 200, any_pool},
    Case{"overlap_add", 30, overlap_add},
    Case{"resize_lines", 60, resize_lines},
    Case{"interpolate", 40, interpolate},
    Case{"warp", 80, warp},
    Case{"pool_regions", 40, pool_regions},
    Case{"any_fourier", 60, any_fourier},
    Case{"suppress_overlaps", 16, suppress_overlaps},
    Case{"quantized_softmax", 60, quantized_softmax},
    Case{"normalize_groups", 60, normalize_groups},
    Case{"quantized_l2_normalize", 10, quantized_l2_normalize},
    Case{"linear_attention", 30, linear_attention},
};

}  // namespace

std::span<const Case> spatial_cases() {
  return spatial_table;
}

}  // namespace ulna::test
