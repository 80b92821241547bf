#include <algorithm>
#include <complex>
#include <cstring>

#include "base/arithmetic.hpp"
#include "formats/common/axes.hpp"
#include "formats/common/indices.hpp"
#include "formats/tflite/operators/windows.hpp"

// MediaPipe's custom operators.

namespace ulna::tflite {
namespace {

// ---- Windows ----

/// The windowed operators store a C struct of int32 fields. This gives them as a builtin's options.
Operator with_window_settings(Operator node, size_t field_count) {
  constexpr const char* names[] = {"padding", "stride_w", "stride_h",
                                   "size_w",  "size_h",   "activation"};
  check_model(node.custom_options.size() >= field_count * sizeof(int32_t),
              "its options are too short");
  node.settings = {};
  for (size_t i = 0; i < field_count; ++i) {
    int32_t field = 0;
    std::memcpy(&field, &node.custom_options[i * sizeof field], sizeof field);
    // The struct counts kinds of padding from 1.
    node.settings.set(names[i], std::vector{i == 0 ? field - 1.0 : field});
  }
  return node;
}

constexpr size_t convolution_fields = 3;
constexpr size_t pool_fields = 6;

template <size_t Fields>
void check_struct(const Operator& node) {
  check_window(with_window_settings(node, Fields));
}

template <size_t Fields, void (*Lower)(Call&)>
void with_struct(Call& call) {
  const Operator node = with_window_settings(call.node, Fields);
  Call inner(call.operands, node);
  Lower(inner);
}

void transposed_convolution(Call& call) {
  Builder& b = call.b;
  const ValueId x = call.input(0);
  const ValueId weights = call.real_input(1);
  lower::require_rank(b.shape(x), 4, "the input");
  lower::require_rank(b.shape(weights), 4, "the filter");
  op::TransposedConv conv{
      unpadded_window(call.settings, {b.shape(weights)[1], b.shape(weights)[2]})};
  if (pads_to_same(call.node)) {
    Shape output = b.shape(x);
    for (const int axis : {0, 1}) {
      output[axis + 1] = checked_mul(output[axis + 1], conv.window.stride[axis]);
    }
    fit_transposed(conv.window, b.shape(x), output, true);
  }
  call.set_output(b.add(conv, {x, weights, call.real_input(2)}));
}

Shape pool_size(const Call& call) {
  return {call.settings.integer("size_h"), call.settings.integer("size_w")};
}

/// Where each window begins along a spatial axis of `pooled`, shaped to broadcast against it.
ValueId window_starts(Builder& b, const Window& window, const Shape& pooled, int axis) {
  const int64_t count = pooled[axis + 1];
  ValueId starts =
      b.reshape(lower::iota(b, DataType::int64, count), lower::along_axis(4, axis + 1, count));
  starts = b.binary(BinaryKind::multiply, starts, static_cast<double>(window.stride[axis]));
  return b.binary(BinaryKind::subtract, starts, static_cast<double>(window.pad_before[axis]));
}

/// The second output says where in its window each maximum is, as a float a little above the index.
void pool_with_positions(Call& call) {
  using enum BinaryKind;
  Builder& b = call.b;
  const ValueId x = call.input(0);
  const Window window = window_over(call, b.shape(x), pool_size(call));
  call.set_output(0, b.add(op::Pool{.window = window, .bounds = fused_bounds(call)}, {x}));

  const ValueId flat = b.add(op::Pool{PoolKind::arg_maximum, window}, {x});
  const auto within = [&](BinaryKind kind, int axis) {
    const ValueId place = b.binary(kind, flat, static_cast<double>(b.shape(x)[2]));
    return b.binary(subtract, place, window_starts(b, window, b.shape(flat), axis));
  };
  const ValueId row = b.binary(multiply, within(divide, 0), static_cast<double>(window.size[1]));
  const ValueId tap = b.binary(add, row, within(remainder, 1));
  call.set_output(1, b.binary(add, b.cast(tap, DataType::float32), 0.1));
}

/// Puts each element back where `pool_with_positions` found it, among zeros.
void unpool(Call& call) {
  using enum BinaryKind;
  Builder& b = call.b;
  const ValueId x = call.input(0);
  const Shape in = b.shape(x);
  const Window window = unpadded_window(call.settings, pool_size(call));
  check_model(
      in.rank() == 4 && b.shape(call.input(1)) == in && window.size[0] > 0 && window.size[1] > 0,
      "{} can't be unpooled by {} with positions {}", in, window.size, b.shape(call.input(1)));
  const ValueId taps = b.cast(call.input(1), DataType::int32);
  const ValueId places = b.reshape(lower::iota(b, DataType::int32, window.size.elements()),
                                   {1, 1, window.size[0], 1, window.size[1], 1});
  const Shape spread{in[0], in[1], 1, in[2], 1, in[3]};
  const ValueId y = b.select(b.binary(equal, b.reshape(taps, spread), places), b.reshape(x, spread),
                             b.scalar_like(x, 0));
  const Shape& blocks = b.shape(y);
  call.set_output(b.reshape(y, {in[0], blocks.elements(1, 3), blocks.elements(3, 5), in[3]}));
}

void check_unpool(const Operator& node) {
  const Settings settings = with_window_settings(node, pool_fields).settings;
  check_supported(settings.integer("stride_h") == settings.integer("size_h") &&
                      settings.integer("stride_w") == settings.integer("size_w"),
                  "a stride other than the window's size");
}

// ---- Warps ----

/// images [N, H, W, C], (x, y) points [N, ..., 2] -> the bilinear samples [N, ..., C], with zeros
/// beyond the image. A point further out than `margin` reads nothing at all.
struct Sampler {
  float margin;

  void operator()(const Context& /*context*/, std::span<const Tensor> in,
                  std::span<const Tensor> out) const {
    const Shape& image = in[0].shape();
    const std::span points = in[1].values<float>();
    const std::span samples = out[0].mutable_values<float>();
    std::ranges::fill(samples, 0.0F);
    const auto inside = [&](float place, int64_t extent) {
      return place >= -margin && place <= static_cast<float>(extent - 1) + margin;
    };
    const int64_t count = std::ssize(points) / 2;
    for (int64_t i = 0; i < count; ++i) {
      const float x = points[2 * i];
      const float y = points[2 * i + 1];
      if (!inside(x, image[2]) || !inside(y, image[1])) continue;
      const float* pixels =
          in[0].values<float>().data() + i / (count / image[0]) * image.elements(1, 4);
      blend(pixels, image, x, y, samples.subspan(i * image[3], image[3]));
    }
  }

  static void blend(const float* pixels, const Shape& image, float x, float y,
                    std::span<float> sum) {
    const auto left = static_cast<int64_t>(std::floor(x));
    const auto top = static_cast<int64_t>(std::floor(y));
    for (int64_t row = std::max<int64_t>(top, 0); row < std::min(top + 2, image[1]); ++row) {
      for (int64_t column = std::max<int64_t>(left, 0); column < std::min(left + 2, image[2]);
           ++column) {
        const float weight = (1 - std::abs(x - static_cast<float>(column))) *
                             (1 - std::abs(y - static_cast<float>(row)));
        const float* pixel = pixels + (row * image[2] + column) * image[3];
        for (size_t channel = 0; channel < sum.size(); ++channel)
          sum[channel] += weight * pixel[channel];
      }
    }
  }
};

ValueId sample(Builder& b, ValueId images, ValueId points, float margin) {
  Shape shape = b.shape(points);
  check_model(
      b.rank(images) == 4 && shape.rank() == 4 && shape[0] == b.shape(images)[0] && shape[3] == 2,
      "images {} can't be sampled at points {}", b.shape(images), shape);
  shape[3] = b.shape(images)[3];
  const TensorInfo samples{DataType::float32, shape};
  return b.on_host("sample", {images, points}, {samples}, Sampler{margin}).front();
}

void resampler(Call& call) {
  const ValueId images = call.real_input(0);
  call.set_output(sample(call.b, images, call.real_input(1), 1));
}

/// Moves (x, y) points [..., 2] in their plane by the 4 x 4 matrix that is input 1.
ValueId transform_points(Call& call, ValueId points) {
  Builder& b = call.b;
  const ValueId rows = b.slice(b.reshape(call.real_input(1), {4, 4}), 0, 0, 2);
  const ValueId turned = b.add(op::MatMul{.transposed_b = true}, {points, b.slice(rows, 1, 0, 2)});
  return b.binary(BinaryKind::add, turned, b.reshape(b.slice(rows, 1, 3, 1), {2}));
}

/// The matrix takes the centre of each output pixel to a place in the input.
void transform_image(Call& call) {
  Builder& b = call.b;
  const Shape& size = call.declared_output().info.shape;
  lower::require_rank(size, 4, "the output");
  const auto coordinates = [&](int axis) {
    const ValueId line = b.reshape(lower::iota(b, DataType::float32, size[axis]),
                                   lower::along_axis(4, axis, size[axis]));
    return b.broadcast(b.binary(BinaryKind::add, line, 0.5), {1, size[1], size[2], 1});
  };
  const ValueId centres = transform_points(call, b.concat({coordinates(2), coordinates(1)}, 3));
  call.set_output(sample(b, call.real_input(0), b.binary(BinaryKind::subtract, centres, 0.5), 0));
}

void transform_landmarks(Call& call) {
  Builder& b = call.b;
  const ValueId landmarks = call.input(0);
  lower::require_rank(b.shape(landmarks), 3, "the landmarks");
  const ValueId moved = transform_points(call, b.slice(landmarks, 2, 0, 2));
  call.set_output(b.concat({moved, b.slice(landmarks, 2, 2, b.shape(landmarks)[2] - 2)}, 2));
}

/// Finds the matrix that takes a crop to a box round some landmarks. The box is turned so that the
/// line between two landmarks has a given angle in the crop.
struct CropFinder {
  /// x and y, so that a product turns it.
  using Point = std::complex<double>;

  std::vector<int64_t> enclosed;
  int64_t left;
  int64_t right;
  double angle;
  Point growth;
  Point size;

  void operator()(const Context& /*context*/, std::span<const Tensor> in,
                  std::span<const Tensor> out) const {
    const auto landmark = [&](int64_t index) {
      return Point(in[0].values<float>()[3 * index], in[0].values<float>()[3 * index + 1]);
    };
    const double turn = std::arg(landmark(right) - landmark(left)) - angle;
    const Point direction(std::cos(turn), std::sin(turn));
    Point least(HUGE_VAL, HUGE_VAL);
    Point most = -least;
    for (const int64_t index : enclosed) {
      const Point upright = landmark(index) * std::conj(direction);
      least = {std::min(least.real(), upright.real()), std::min(least.imag(), upright.imag())};
      most = {std::max(most.real(), upright.real()), std::max(most.imag(), upright.imag())};
    }
    const Point width = direction * (most - least).real() * growth.real();
    const Point height = direction * Point(0, (most - least).imag() * growth.imag());
    const Point corner = ((least + most) * direction - width - height) / 2.0;
    const Point across = width / size.real();
    const Point down = height / size.imag();
    const double matrix[4][4] = {{across.real(), down.real(), 0, corner.real()},
                                 {across.imag(), down.imag(), 0, corner.imag()},
                                 {0, 0, 1, 0},
                                 {0, 0, 0, 1}};
    for (size_t i = 0; i < 16; ++i)
      out[0].mutable_values<float>()[i] = static_cast<float>(matrix[i / 4][i % 4]);
  }
};

void landmarks_to_matrix(Call& call) {
  const Settings& settings = call.settings;
  const CropFinder finder{settings.integers("subset_idxs"),
                          settings.integer("left_rotation_idx"),
                          settings.integer("right_rotation_idx"),
                          settings.real("target_rotation_radians"),
                          {settings.real("scale_x"), settings.real("scale_y")},
                          {settings.real("output_width"), settings.real("output_height")}};
  const ValueId landmarks = call.input(0);
  const Shape& shape = call.b.shape(landmarks);
  const auto exists = [&](int64_t index) { return index >= 0 && index < shape[1]; };
  check_model(shape.rank() == 3 && shape[0] == 1 && shape[2] == 3 && exists(finder.left) &&
                  exists(finder.right) && !finder.enclosed.empty() &&
                  std::ranges::all_of(finder.enclosed, exists),
              "its options don't suit landmarks of shape {}", shape);
  const TensorInfo matrix{DataType::float32, {1, 4, 4}};
  call.set_output(call.b.on_host("find_crop", {landmarks}, {matrix}, finder).front());
}

/// The first versions have other shapes and options.
void check_second_version(const Operator& node) {
  check_supported(node.version == 2, "version {}, where Ulna knows only 2", node.version);
}

}  // namespace

std::span<const Rule> mediapipe_rules() {
  using types::f32;
  static constexpr Rule rules[] = {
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
  return rules;
}

}  // namespace ulna::tflite
