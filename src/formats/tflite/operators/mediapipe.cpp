#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/arithmetic.hpp"
#include "formats/tflite/operators/windows.hpp"
#include "graph/axes.hpp"

// MediaPipe's custom operators.

namespace ulna::tflite {
namespace {

// ---- Windows ----

/// The windowed operators store a C struct of int32 fields. This gives them as a builtin's options.
Operator with_window_settings(Operator source, size_t field_count) {
  constexpr const char* names[] = {"padding", "stride_w", "stride_h",
                                   "size_w",  "size_h",   "activation"};
  check_model(source.custom_options.size() >= field_count * sizeof(int32_t),
              "its options are too short");
  source.settings = {};
  for (size_t i = 0; i < field_count; ++i) {
    int32_t field = 0;
    std::memcpy(&field, &source.custom_options[i * sizeof field], sizeof field);
    // The struct counts kinds of padding from 1.
    source.settings.set(names[i], std::vector{i == 0 ? field - 1.0 : field});
  }
  return source;
}

constexpr size_t convolution_fields = 3;
constexpr size_t pool_fields = 6;

template <size_t Fields>
void check_struct(const Operator& source) {
  check_window(with_window_settings(source, Fields));
}

template <size_t Fields, auto Lower>
Term with_struct(const TfliteNode& node) {
  const Operator source = with_window_settings(node.source, Fields);
  return Lower(TfliteNode(node.lowering, source));
}

Term transposed_convolution(const TfliteNode& node) {
  const Term x = node.input(0);
  const Term weights = node.real_input(1);
  lower::require_rank(x.shape(), 4, "the input");
  lower::require_rank(weights.shape(), 4, "the filter");
  MovingWindow window = unpadded_window(node.settings, {weights.extent(1), weights.extent(2)});
  if (pads_to_same(node.source)) {
    Extents output = x.shape();
    for (const int axis : {0, 1}) output[axis + 1] *= window.stride[axis];
    fit_transposed(window, x.shape(), output, true);
  }
  return x.apply(with_window(op::TransposedConv{}, window), {weights, node.real_input(2)});
}

Shape pool_size(const TfliteNode& node) {
  return {node.settings.integer("size_h"), node.settings.integer("size_w")};
}

/// The second output says where in its window each maximum is, as a float a little above the index.
Term pool_with_positions(const TfliteNode& node) {
  const Term x = node.input(0);
  const MovingWindow window = window_over(node, x.shape(), pool_size(node));
  // Floats have fast kernels, and with these few pixels they find each row exactly.
  const DataType type = x.shape().elements(1, 3) < 1 << 20 && window.size[1] <= x.extent(2)
                            ? DataType::float32
                            : DataType::float64;
  const Term flat = x.apply(with_window(op::Pool{PoolKind::arg_maximum}, window));
  const auto number = [&](Extent value) { return flat.scalar_of(value).cast(type); };
  const auto starts = [&](int axis) {
    const Term places = node.iota(flat.extent(axis + 1), type).along(axis + 1, 4);
    return places * window.stride[axis] - number(window.pad_before[axis]);
  };
  const Term place = flat.cast(type);
  const Term row = ((place + 0.5) / number(x.extent(2))).apply(UnaryKind::floor);
  const Term taps =
      place + row * number(window.size[1] - x.extent(2)) - (starts(0) * window.size[1] + starts(1));
  node.set_output(1, taps.cast(DataType::float32) + 0.1);
  return x.apply(with_window(op::Pool{.bounds = fused_bounds(node)}, window));
}

/// Puts each element back where `pool_with_positions` found it, among zeros.
Term unpool(const TfliteNode& node) {
  const Term x = node.input(0);
  const Extents in = x.shape();
  const Window window = unpadded_window(node.settings, pool_size(node));
  check_model(
      in.rank() == 4 && node.input(1).shape() == in && window.size[0] > 0 && window.size[1] > 0,
      "{} can't be unpooled by {} with positions {}", in, window.size, node.input(1).shape());
  // A whole tensor for each tap, which are then interleaved.
  const Term taps = node.input(1).cast(DataType::int32).cast(DataType::float32).flatten();
  const Term places = node.iota(window.size.elements(), DataType::float32).unsqueeze(1);
  return taps.equals(places)
      .select(x.flatten(), x.scalar(0))
      .reshape({window.size[0], window.size[1], in[0] * in[1], in[2], in[3]})
      .transpose({2, 0, 3, 1, 4})
      .reshape({in[0], in[1] * window.size[0], in[2] * window.size[1], in[3]});
}

void check_unpool(const Operator& source) {
  const Settings settings = with_window_settings(source, pool_fields).settings;
  check_supported(settings.integer("stride_h") == settings.integer("size_h") &&
                      settings.integer("stride_w") == settings.integer("size_w"),
                  "a stride other than the window's size");
}

// ---- Warps ----

Term resampler(const TfliteNode& node) {
  return node.real_input(0).apply(op::Warp{.fades = true}, {node.real_input(1)});
}

/// Moves (x, y) points [..., 2] in their plane by the 4 x 4 matrix that is input 1.
Term transform_points(const TfliteNode& node, Term points) {
  const Term rows = node.real_input(1).reshape({4, 4}).slice(0, 0, 2);
  const Term turned = points.apply(op::MatMul{.transposed_b = true}, {rows.slice(1, 0, 2)});
  return turned + rows.slice(1, 3, 1).reshape({2});
}

/// The matrix takes the centre of each output pixel to a place in the input.
Term transform_image(const TfliteNode& node) {
  const Shape& size = node.declared_output().info.shape;
  lower::require_rank(size, 4, "the output");
  const auto coordinates = [&](int axis) {
    const Term line = node.iota(size[axis], DataType::float32).along(axis, 4);
    return (line + 0.5).broadcast({1, size[1], size[2], 1});
  };
  const Term centres = transform_points(node, concat({coordinates(2), coordinates(1)}, 3));
  return node.real_input(0).apply(op::Warp{}, {centres - 0.5});
}

Term transform_landmarks(const TfliteNode& node) {
  const Term landmarks = node.input(0);
  lower::require_rank(landmarks.shape(), 3, "the landmarks");
  const Term moved = transform_points(node, landmarks.slice(2, 0, 2));
  return concat({moved, landmarks.slice(2, 2, landmarks.extent(2) - 2)}, 2);
}

/// Unit vectors [2, 2], across and down, from which `line` [2] is turned by `angle`.
Term axes_along(Term line, double angle) {
  const Term length = (line * line).sum(0).apply(UnaryKind::sqrt);
  const Term unit =
      length.equals(0).select(line.constant({2}, std::array{1.0, 0.0}), line / length);
  const double c = std::cos(angle);
  const double s = std::sin(angle);
  const Term turns = line.constant({2, 4}, std::array{c, -s, s, c, s, c, -c, s});
  return (unit.unsqueeze(1) * turns).sum(0).reshape({2, 2});
}

/// Finds the matrix that takes a crop to a box round some landmarks. The box is turned so that the
/// line between two landmarks has a given angle in the crop.
Term landmarks_to_matrix(const TfliteNode& node) {
  const Settings& settings = node.settings;
  const std::vector<int64_t> enclosed = settings.integers("subset_idxs");
  const int64_t left = settings.integer("left_rotation_idx");
  const int64_t right = settings.integer("right_rotation_idx");
  const Shape shape = node.input(0).shape();
  const auto exists = [&](int64_t index) { return index >= 0 && index < shape[1]; };
  check_model(shape.rank() == 3 && shape[0] == 1 && shape[2] == 3 && exists(left) &&
                  exists(right) && !enclosed.empty() && std::ranges::all_of(enclosed, exists),
              "its options don't suit landmarks of shape {}", shape);
  const Term points = node.input(0).squeeze(0).slice(1, 0, 2);
  const auto pair = [&](std::string_view x, std::string_view y) {
    return points.constant({2, 1}, std::array<double, 2>{settings.real(x), settings.real(y)});
  };

  // These products are sums, because `fast_math` would round those of matrices.
  const Term axes = axes_along(points.at(0, right) - points.at(0, left),
                               settings.real("target_rotation_radians"));
  const Term chosen = points.integers({DataType::int64, {std::ssize(enclosed), 1}}, enclosed);
  const Term upright = (points.gather(0, chosen) * axes).sum(2);
  const Term least = upright.reduce(ReduceKind::minimum, Axes::only(0));
  const Term most = upright.reduce(ReduceKind::maximum, Axes::only(0));
  const Term size = (most - least) * pair("scale_x", "scale_y");
  const Term corner = ((least + most - size) * 0.5 * axes).sum(1);
  const Term steps = size / pair("output_width", "output_height") * axes;
  const Term plane = concat({steps, corner.filled({1, 1, 2}, 0), corner}, 1).move_axis(1, 2);
  return concat({plane, plane.constant({1, 2, 4}, std::array<double, 8>{0, 0, 1, 0, 0, 0, 0, 1})},
                1);
}

/// The first versions have other shapes and options.
void check_second_version(const Operator& source) {
  check_supported(source.version == 2, "version {}, where Ulna knows only 2", source.version);
}

}  // namespace

std::vector<Rule> mediapipe_rules() {
  using types::f32;
  return {
      {"Convolution2DTransposeBias", 1, f32,
       with_struct<convolution_fields, transposed_convolution>, 0, check_struct<convolution_fields>,
       true},
      {"Landmarks2TransformMatrix", 2, f32, landmarks_to_matrix, 0, check_second_version, true},
      {"MaxPoolingWithArgmax2D", 1, f32, with_struct<pool_fields, pool_with_positions>, 0,
       check_struct<pool_fields>, true},
      {"MaxUnpooling2D", 1, f32, with_struct<pool_fields, unpool>, 0, check_unpool, true},
      {"Resampler", 1, f32, resampler, 0, nullptr, true},
      {"TransformLandmarks", 2, f32, transform_landmarks, 0, check_second_version, true},
      {"TransformTensorBilinear", 2, f32, transform_image, 0, check_second_version, true},
  };
}

}  // namespace ulna::tflite
