#include <algorithm>
#include <array>
#include <bit>

#include "formats/common/indices.hpp"
#include "formats/tflite/operators/windows.hpp"
#include "graph/axes.hpp"

namespace ulna::tflite {
namespace {

// ---- Pooling ----

Op over_window(const TfliteNode& node, const op::Pool& pool, Term x) {
  const Shape size{node.settings.integer("size_h"), node.settings.integer("size_w")};
  return with_window(pool, window_over(node, x.shape(), size));
}

/// LiteRT pools stored values, and never rescales them.
template <PoolKind Kind>
Term pool_2d(const TfliteNode& node) {
  const Term x = node.input(0);
  op::Pool pool{.kind = Kind, .bounds = fused_bounds(node)};
  if (Kind == PoolKind::average) pool.rounding = usual_rounding(x);
  return x.apply(over_window(node, pool, x));
}

Term l2_pool_2d(const TfliteNode& node) {
  const Term x = node.input(0);
  const Term energy = (x * x).apply(over_window(node, {PoolKind::average}, x));
  return energy.apply(UnaryKind::sqrt).clamp(fused_bounds(node));
}

/// TensorFlow's own operator, which the converter leaves as a custom one.
template <PoolKind Kind>
Term pool_3d(const TfliteNode& node) {
  const auto spatial = [&](std::string_view name) {
    const Shape all(node.settings.integers(name));
    check_model(all.rank() == 5 && all[0] == 1 && all[4] == 1,
                "{} {} must have five entries, the first and the last being 1", name, all);
    return Shape{all[1], all[2], all[3]};
  };
  const Term x = node.input(0);
  MovingWindow window = Window::dense(spatial("ksize"));
  window.stride = spatial("strides");
  if (node.settings.words("padding") == "SAME") lower::pad_to_same(window, x.shape());
  op::Pool pool{Kind};
  if (Kind == PoolKind::average) pool.rounding = usual_rounding(x);
  return x.apply(with_window(pool, window));
}

void check_pool_3d(const Operator& source) {
  const std::string_view layout = source.settings.words("data_format");
  const std::string_view padding = source.settings.words("padding");
  check_supported(layout == "NDHWC", "the layout {:?}", layout);
  check_supported(padding == "SAME" || padding == "VALID", "the padding {:?}", padding);
}

// ---- Resizing ----

/// One axis of a resize. Neighbouring outputs are `numerator / denominator` inputs apart.
struct Stretching {
  Extent extent;
  Extent size;
  bool align_corners;
  bool half_pixel;

  Extent numerator() const { return align_corners && size > 1 ? extent - 1 : extent; }
  Extent denominator() const { return align_corners && size > 1 ? size - 1 : size; }
};

/// The rows and the columns of input 0, resized to input 1.
std::array<Stretching, 2> stretchings(const TfliteNode& node) {
  const Extents size = node.known_shape(1);
  const Extents& shape = node.input(0).shape();
  lower::require_rank(shape, 4, "the input");
  const auto fits = [](Extent extent) { return extent > 0 && extent <= INT32_MAX; };
  check_model(
      size.rank() == 2 && fits(size[0]) && fits(size[1]) && fits(shape[1]) && fits(shape[2]),
      "{} can't be resized to {}", shape, size);
  const bool align_corners = node.settings.flag("align_corners");
  const bool half_pixel = node.settings.flag("half_pixel");
  return {{{shape[1], size[0], align_corners, half_pixel},
           {shape[2], size[1], align_corners, half_pixel}}};
}

MovingSampling linear_sampling(const Stretching& axis, DataType type) {
  const Extent numerator = axis.numerator();
  const Extent denominator = axis.denominator();
  if (type == DataType::int8 || type == DataType::int16) {
    // LiteRT keeps 10 bits of the step for these types, which moves the samples noticeably.
    constexpr int64_t unit = 1024;
    const Extent step = (unit * numerator + denominator / 2) / denominator;
    return {axis.size, step, axis.half_pixel ? step / 2 - unit / 2 : Extent(0), unit};
  }
  if (!axis.half_pixel) return {axis.size, numerator, 0, denominator};
  return {axis.size, 2 * numerator, numerator - denominator, 2 * denominator};
}

Term resize_bilinear(const TfliteNode& node) {
  const auto [rows, columns] = stretchings(node);
  const Term x = node.input(0);
  return x.apply(resize_to(ResizeKind::linear, linear_sampling(rows, x.type()),
                           linear_sampling(columns, x.type()), usual_rounding(x)));
}

void check_bilinear(const Operator& source) {
  check_model(!source.settings.flag("align_corners") || !source.settings.flag("half_pixel"),
              "it can't both align corners and use half-pixel centres");
}

MovingSampling nearest_sampling(const Stretching& axis) {
  const Extent offset =
      axis.numerator() * int{axis.half_pixel} + axis.denominator() * int{axis.align_corners};
  return {axis.size, 2 * axis.numerator(), offset, 2 * axis.denominator()};
}

/// The input that LiteRT reads for an output. It works in float32, which misplaces some ties.
int64_t nearest_source(const Stretching& axis, int64_t index) {
  const float step = static_cast<float>(axis.numerator()) / static_cast<float>(axis.denominator());
  const float position = (static_cast<float>(index) + (axis.half_pixel ? 0.5F : 0.0F)) * step;
  const float source = axis.align_corners ? std::round(position) : std::floor(position);
  return std::min<int64_t>(static_cast<int64_t>(source), axis.extent - 1);
}

bool samples_as_litert(const Stretching& axis) {
  // Beyond this, checking costs more than the gather that is right anyway.
  if (axis.size > 1 << 16) return false;
  // A step that is a power of two is exact in float32, whatever the extents.
  const int64_t factor =
      axis.denominator().sample() / std::max<int64_t>(axis.numerator().sample(), 1);
  if (std::has_single_bit(static_cast<uint64_t>(factor)) &&
      axis.denominator() == axis.numerator() * factor)
    return true;
  if (axis.extent.moves() || axis.size.moves()) return false;
  const MovingSampling sampling = nearest_sampling(axis);
  for (int64_t i = 0; i < axis.size; ++i) {
    const int64_t source = (i * sampling.step + sampling.offset) / sampling.denominator;
    if (std::min<int64_t>(source, axis.extent - 1) != nearest_source(axis, i)) return false;
  }
  return true;
}

/// As `nearest_source` says, for extents that may move.
Term gather_nearest(Term x, int place, const Stretching& axis) {
  const Term indices = lower::iota(x.builder(), DataType::int32, axis.size);
  const auto real = [&](Extent number) {
    return indices.scalar_of(number).cast(DataType::float32);
  };
  const Term step = real(axis.numerator()) / real(axis.denominator());
  const Term position = (indices.cast(DataType::float32) + (axis.half_pixel ? 0.5 : 0)) * step;
  Term source = position.apply(UnaryKind::floor);
  if (axis.align_corners) source = source + (position - source >= 0.5).cast(DataType::float32);
  const Term last = indices.scalar_of(axis.extent - 1);
  return x.gather(place, source.cast(DataType::int32).apply(BinaryKind::minimum, last));
}

Term resize_nearest(const TfliteNode& node) {
  const auto [rows, columns] = stretchings(node);
  const Term x = node.input(0);
  if (samples_as_litert(rows) && samples_as_litert(columns)) {
    return x.apply(
        resize_to(ResizeKind::nearest, nearest_sampling(rows), nearest_sampling(columns)));
  }
  return gather_nearest(gather_nearest(x, 2, columns), 1, rows);
}

}  // namespace

std::vector<Rule> image_rules() {
  using namespace types;
  return {
      {"AVERAGE_POOL_2D", 3, floats | quantized, pool_2d<PoolKind::average>, 0, check_window},
      {"AveragePool3D", 1, f32, pool_3d<PoolKind::average>, 0, check_pool_3d, true},
      {"MaxPool3D", 1, f32, pool_3d<PoolKind::maximum>, 0, check_pool_3d, true},
      {"L2_POOL_2D", 1, f32, l2_pool_2d, 0, check_window},
      {"MAX_POOL_2D", 3, floats | quantized, pool_2d<PoolKind::maximum>, 0, check_window},
      {"RESIZE_BILINEAR", 4, floats | quantized, resize_bilinear, 0, check_bilinear},
      {"RESIZE_NEAREST_NEIGHBOR", 4, floats | quantized, resize_nearest},
  };
}

}  // namespace ulna::tflite
