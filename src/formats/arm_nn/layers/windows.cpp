// Pools, resizes and detection.

#include "formats/arm_nn/layers/windows.hpp"

#include <array>
#include <cmath>

#include "base/arithmetic.hpp"
#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/arm_nn/rules.hpp"

namespace ulna::arm_nn {
namespace {

/// The last `rank` of these fields, which are for the depth, the height and the width.
Shape spatial(const Descriptor& descriptor, const std::array<std::string_view, 3>& fields,
              int rank) {
  Shape values;
  for (const std::string_view field : std::span(fields).last(rank))
    values.push_back(descriptor.has(field) ? descriptor[field] : 1);
  return values;
}

template <int Rank>
Term pool(const LayerNode& node) {
  enum class Algorithm : uint8_t { maximum, average, l2 };
  const Descriptor& d = node.descriptor;
  const auto algorithm = static_cast<Algorithm>(d["algorithm"]);
  const bool keeps_integers = algorithm == Algorithm::maximum ||
                              (algorithm == Algorithm::average && is_8_bit(node.encoding().type) &&
                               node.stored(0).encoding() == node.encoding());
  Term x = node.channels_last(keeps_integers ? node.stored(0) : node.real(0));
  lower::require_rank(x.shape(), Rank + 2, "the input");
  op::Pool op{algorithm == Algorithm::maximum ? PoolKind::maximum : PoolKind::average,
              window_of(d, spatial(d, {"depth", "height", "width"}, Rank))};
  Window& window = op.window;
  const bool is_global = window.stride == Shape::filled(Rank, 0);
  const Shape stated_after = window.pad_after;

  // Windows that hold nothing but padding give 0.
  Shape empty_before = Shape::filled(Rank + 2, 0);
  Shape empty_after = empty_before;
  for (int axis = 0; axis < Rank; ++axis) {
    const int64_t extent = x.extent(axis + 1);
    const int64_t size = window.size[axis];
    int64_t& stride = window.stride[axis];
    int64_t& before = window.pad_before[axis];
    const int64_t room = extent + before + window.pad_after[axis] - size;
    if (is_global) stride = extent + before + window.pad_after[axis];
    check_model(size > 0 && stride > 0 && room >= 0, "its window doesn't suit {}", x.shape());
    int64_t count =
        1 + (d["rounds_up"] != 0 && !is_global ? ceil_div(room, stride) : room / stride);
    if ((count - 1) * stride >= extent + before) --count;

    const int64_t leading = before < size ? 0 : (before - size) / stride + 1;
    const int64_t filled = std::min(count, ceil_div(extent + before, stride)) - leading;
    check_supported(filled > 0 && before >= leading * stride, "strides that pass over the input");
    before -= leading * stride;
    window.pad_after[axis] = std::max<int64_t>((filled - 1) * stride + size - extent - before, 0);
    empty_before[axis + 1] = leading;
    empty_after[axis + 1] = count - leading - filled;
    if (op.kind != PoolKind::average || d["excludes_padding"] != 0) continue;
    op.counted_before.push_back(before);
    op.counted_after.push_back(std::min(stated_after[axis], window.pad_after[axis]));
  }
  x = algorithm == Algorithm::l2 ? (x * x).apply(op).apply(UnaryKind::sqrt) : x.apply(op);
  const Term zero = x.scalar(x.quantization() ? x.quantization().zero_point() : 0);
  return node.own_layout(x.pad(empty_before, empty_after, zero));
}

void check_pool(const Descriptor& descriptor) {
  require_code(descriptor, "algorithm", 3);
  require_code(descriptor, "rounds_up", 2);
  require_code(descriptor, "excludes_padding", 2);
}

/// Neighbouring outputs are `first / second` inputs apart.
std::pair<int64_t, int64_t> step_of(const Descriptor& d, int64_t extent, int64_t size) {
  const int64_t ends = d["aligns_corners"] != 0 && size > 1 ? 1 : 0;
  return {extent - ends, size - ends};
}

Sampling linear_sampling(const Descriptor& d, int64_t extent, int64_t size) {
  const auto [from, to] = step_of(d, extent, size);
  return {size, 2 * from, d["half_pixel"] != 0 ? from - to : 0, 2 * to};
}

/// Arm NN finds each source in float32, which settles ties.
Term nearest_along(const LayerNode& node, Term x, int axis, int64_t size) {
  const Descriptor& d = node.descriptor;
  const int64_t extent = x.extent(axis);
  const auto [from, to] = step_of(d, extent, size);
  const float step = static_cast<float>(from) / static_cast<float>(to);
  std::vector sources = x.context().workspace<int64_t>(size);
  for (int64_t i = 0; i < size; ++i) {
    const float place = (static_cast<float>(i) + (d["half_pixel"] != 0 ? 0.5F : 0)) * step;
    const float source = d["aligns_corners"] != 0 ? std::round(place) : std::floor(place);
    sources[i] = std::min(static_cast<int64_t>(source), extent - 1);
  }
  return x.gather(axis, x.integers({DataType::int64, {size}}, sources));
}

Term resize(const LayerNode& node) {
  const Descriptor& d = node.descriptor;
  const bool is_linear = !d.has("is_linear") || d["is_linear"] != 0;
  const bool keeps_integers = !is_linear || node.stored(0).encoding() == node.encoding();
  const Term x = node.channels_last(keeps_integers ? node.stored(0) : node.real(0));
  lower::require_rank(x.shape(), 4, "the input");
  const int64_t height = d["height"];
  const int64_t width = d["width"];
  check_model(height > 0 && width > 0, "it can't resize to {} by {}", height, width);
  check_model(d["aligns_corners"] == 0 || d["half_pixel"] == 0,
              "it can't both align corners and use half-pixel centres");
  if (!is_linear)
    return node.own_layout(nearest_along(node, nearest_along(node, x, 2, width), 1, height));
  return node.own_layout(
      x.apply(op::Resize{ResizeKind::linear, linear_sampling(d, x.extent(1), height),
                         linear_sampling(d, x.extent(2), width)}));
}

Term detect(const LayerNode& node) {
  const Descriptor& d = node.descriptor;
  // The first class is the background.
  const Term scores = node.real(1).slice(2, 1, d["classes"]);
  op::Detect op{d["limit"], static_cast<float>(d.real("least_score")),
                static_cast<float>(d.real("most_overlap")), d["classes_per_box"]};
  if (d["by_class"] != 0) op.limit_per_class = d["limit_per_class"];
  const std::array divisors{d.real("y_scale"), d.real("x_scale"), d.real("h_scale"),
                            d.real("w_scale")};
  const std::vector<Term> results =
      node.real(0).apply_all(op, {scores.constant({4}, divisors), node.real(node.held(0)), scores,
                                  scores.reduce(ReduceKind::maximum, Axes::only(2))});
  for (int i = 1; i < std::ssize(results); ++i) node.set_output(i, results[i]);
  return results[0];
}

}  // namespace

Window window_of(const Descriptor& d, const Shape& size) {
  const int rank = size.rank();
  return {size, spatial(d, {"stride_z", "stride_y", "stride_x"}, rank),
          spatial(d, {"dilation_z", "dilation_y", "dilation_x"}, rank),
          spatial(d, {"front", "top", "left"}, rank),
          spatial(d, {"back", "bottom", "right"}, rank)};
}

std::vector<Rule> window_rules() {
  return {
      {Kind::detection, "DetectionPostProcess", detect,
       "limit classes_per_box limit_per_class least_score:f most_overlap:f classes by_class:b "
       "x_scale:f y_scale:f w_scale:f h_scale:f",
       1},
      Rule{Kind::pooling_2d, "Pooling2d", pool<2>,
           "algorithm:b left right top bottom width height stride_x stride_y rounds_up:b "
           "excludes_padding:b layout:b"}
          .checked(check_pool),
      Rule{Kind::pooling_3d, "Pooling3d", pool<3>,
           "algorithm:b left right top bottom front back width height depth stride_x stride_y "
           "stride_z rounds_up:b excludes_padding:b layout:b"}
          .checked(check_pool),
      Rule{Kind::resize, "Resize", resize,
           "height width is_linear:b layout:b aligns_corners:b half_pixel:b"}
          .checked([](const Descriptor& descriptor) { require_code(descriptor, "is_linear", 2); }),
      {Kind::resize_bilinear, "ResizeBilinear", resize,
       "width height layout:b aligns_corners:b half_pixel:b"},
  };
}

}  // namespace ulna::arm_nn
