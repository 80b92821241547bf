#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "formats/onnx/rules.hpp"

namespace ulna::onnx {
namespace {

/// Keeps the products of extents and scales far inside an int64.
constexpr int64_t max_extent = int64_t{1} << 24;

enum class Filter : uint8_t { nearest, linear, cubic };
enum class Tie : uint8_t { round_down, round_up, floor, ceil, by_direction };
enum class Coordinates : uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  tf_half_pixel,
  align_corners,
  asymmetric,
  crop,
};
enum class Aspect : uint8_t { stretch, not_larger, not_smaller };

struct Ratio {
  Extent over = 1;
  Extent under = 1;

  double value() const { return static_cast<double>(over) / static_cast<double>(under); }
};

Extent common_divisor(Extent a, Extent b) {
  return Extent::call([](int64_t x, int64_t y) { return std::gcd(x, y); }, a, b);
}

Term real_of(const OnnxNode& node, Extent number) {
  return node.integer(number).cast(DataType::float64);
}

/// The simplest fraction that rounds to `scale`. A third, say, then puts ties where its author
/// meant them, which the nearest float does not.
Ratio simplest_ratio(float scale) {
  Ratio before{0, 1};
  Ratio current{1, 0};
  for (double rest = scale;; rest = 1 / (rest - std::floor(rest))) {
    const auto whole = static_cast<int64_t>(rest);
    before = std::exchange(
        current, {whole * current.over + before.over, whole * current.under + before.under});
    if (static_cast<float>(current.value()) == scale) return current;
  }
}

/// The product in float32, rounded down. `ratio` is the simplest for `scale`.
Extent scaled_extent(Extent extent, float scale, const Ratio& ratio) {
  // A product that is exact stays a polynomial, which other extents can be seen to equal.
  if (ratio.value() == scale && extent <= max_extent / ratio.over)
    return extent * ratio.over / ratio.under;
  const auto product = [scale](int64_t from, int64_t /*unused*/) {
    return static_cast<int64_t>(std::min(scale * static_cast<float>(from), 2.0F * max_extent));
  };
  return Extent::call(product, extent);
}

/// What happens along one axis.
struct Stretching {
  Extent from = 0;
  Extent to = 0;
  Ratio scale{};
  /// The part of the input to read, as fractions of it.
  double crop_start = 0;
  double crop_end = 1;
};

class Resize {
 public:
  explicit Resize(NodeReader& reader)
      : filter_(reader.choice<Filter>("mode", {{"nearest", Filter::nearest},
                                               {"linear", Filter::linear},
                                               {"bilinear", Filter::linear},
                                               {"cubic", Filter::cubic}})) {
    if (reader.op_type() == "Resize" && reader.version() >= 11) {
      read_modern_attributes(reader);
      return;
    }
    reader.limit_inputs(2);
    scales_input_ = 1;
    if (reader.version() < 9) scales_ = reader.reals("scales");
  }

  Term operator()(const OnnxNode& node) const {
    Term x = filter_ == Filter::nearest ? node.stored(0) : node.stored_as_target(0);
    const std::vector<Stretching> plan = plan_axes(node, x);
    std::vector<int> changed;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (changes(plan[axis])) changed.push_back(axis);
    }
    if (changed.empty()) return x;
    if (const Term image = resize_image(x, plan, changed)) return image;

    if (filter_ != Filter::nearest || coordinates_ == Coordinates::crop) x = real(x);
    const DataType type = x.type();
    const bool rounds = filter_ != Filter::nearest && !is_float(type);
    x = rounds ? x.cast(size_of(type) == 1 ? DataType::float32 : DataType::float64) : x.widen();
    // The innermost axis costs most for each element, so it goes when the tensor is smallest.
    const auto shrinks = [&](int axis) { return plan[axis].to < plan[axis].from; };
    for (const int axis : changed) x = shrinks(axis) ? resample(node, x, axis, plan[axis]) : x;
    for (const int axis : std::views::reverse(changed))
      x = shrinks(axis) ? x : resample(node, x, axis, plan[axis]);
    for (const int axis : changed) x = extrapolate(node, x, axis, plan[axis]);
    if (x.type() == type) return x;
    return (rounds ? x.apply(UnaryKind::round) : x).cast(type);
  }

 private:
  void read_modern_attributes(NodeReader& reader) {
    using enum Coordinates;
    coordinates_ = reader.choice<Coordinates>("coordinate_transformation_mode",
                                              {{"half_pixel", half_pixel},
                                               {"half_pixel_symmetric", half_pixel_symmetric},
                                               {"pytorch_half_pixel", pytorch_half_pixel},
                                               {"tf_half_pixel_for_nn", tf_half_pixel},
                                               {"align_corners", align_corners},
                                               {"asymmetric", asymmetric},
                                               {"tf_crop_and_resize", crop}});
    tie_ = reader.choice<Tie>("nearest_mode", {{"round_prefer_floor", Tie::round_down},
                                               {"round_prefer_ceil", Tie::round_up},
                                               {"floor", Tie::floor},
                                               {"ceil", Tie::ceil}});
    aspect_ =
        reader.choice<Aspect>("keep_aspect_ratio_policy", {{"stretch", Aspect::stretch},
                                                           {"not_larger", Aspect::not_larger},
                                                           {"not_smaller", Aspect::not_smaller}});
    axes_ = reader.integers("axes");
    antialias_ = reader.flag("antialias") && filter_ != Filter::nearest;
    exclude_outside_ = reader.flag("exclude_outside");
    cubic_coefficient_ = reader.real("cubic_coeff_a", -0.75F);
    extrapolation_ = reader.real("extrapolation_value", 0);
  }

  // ---- Extents ----

  std::vector<Stretching> plan_axes(const OnnxNode& node, Term x) const {
    std::vector<Stretching> plan;
    for (const Extent extent : x.shape()) plan.push_back({extent, extent});
    std::vector<Stretching*> listed;
    listed.reserve(plan.size());
    for (const int64_t axis : axes_) listed.push_back(&plan[x.axis(axis)]);
    for (size_t i = 0; axes_.empty() && i < plan.size(); ++i) listed.push_back(&plan[i]);

    if (node.has_input(3) && node.input(3).elements() > 0) {
      apply_sizes(node.known_shape(3), listed);
    } else {
      apply_scales(scales_.empty() ? node.known_reals(scales_input_) : scales_, listed);
    }
    if (coordinates_ == Coordinates::crop) apply_crop(node.known_reals(1), listed);
    for (const Stretching& axis : plan) {
      check_model(axis.from > 0 || axis.to == 0, "it can't resize an empty axis");
      check_supported(!changes(axis) || (axis.from <= max_extent && axis.to <= max_extent),
                      "it can't resize {} elements to {}; the limit is {}", axis.from, axis.to,
                      max_extent);
    }
    return plan;
  }

  static void apply_scales(std::span<const double> scales, std::span<Stretching* const> axes) {
    check_model(scales.size() == axes.size(), "it has {} scales for {} axes", scales.size(),
                axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      const auto scale = static_cast<float>(scales[i]);
      if (scale == 1) continue;
      Stretching& axis = *axes[i];
      const bool in_range = scale >= 1.0F / max_extent && scale <= max_extent;
      if (in_range) axis.scale = simplest_ratio(scale);
      if (in_range) axis.to = scaled_extent(axis.from, scale, axis.scale);
      check_model(in_range && axis.to <= max_extent, "it can't scale {} elements by {}", axis.from,
                  scale);
    }
  }

  void apply_sizes(const Extents& sizes, std::span<Stretching* const> axes) const {
    check_model(sizes.rank() == std::ssize(axes), "it has {} sizes for {} axes", sizes.rank(),
                axes.size());
    for (int i = 0; i < sizes.rank(); ++i) {
      axes[i]->to = sizes[i];
      if (axes[i]->from > 0 && sizes[i] > 0) axes[i]->scale = {sizes[i], axes[i]->from};
    }
    if (aspect_ == Aspect::stretch) return;
    const auto [least, most] =
        std::ranges::minmax(axes, {}, [](const Stretching* axis) { return axis->scale.value(); });
    const Ratio common = (aspect_ == Aspect::not_larger ? least : most)->scale;
    for (Stretching* axis : axes) {
      axis->scale = common;
      axis->to = (2 * axis->from * common.over + common.under) / (2 * common.under);
    }
  }

  static void apply_crop(std::span<const double> region, std::span<Stretching* const> axes) {
    const bool finite =
        std::ranges::all_of(region, [](double edge) { return std::isfinite(edge); });
    check_model(finite && region.size() == 2 * axes.size(), "its roi should have {} finite numbers",
                2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i]->crop_start = region[i];
      axes[i]->crop_end = region[axes.size() + i];
    }
  }

  static bool changes(const Stretching& axis) {
    return axis.from != axis.to || axis.scale.over != axis.scale.under || axis.crop_start != 0 ||
           axis.crop_end != 1;
  }

  // ---- Positions ----

  /// Where the results lie in the input, for any coordinates but those of a crop.
  MovingSampling positions(const Stretching& axis) const {
    const auto [over, under] = axis.scale;
    if (!changes(axis)) return {axis.to};
    switch (coordinates_) {
      case Coordinates::asymmetric: return {axis.to, under, 0, over};
      case Coordinates::tf_half_pixel: return {axis.to, 2 * under, under, 2 * over};
      case Coordinates::half_pixel_symmetric:
        return {axis.to, 2 * under, (axis.from - 1) * over + (1 - axis.to) * under, 2 * over};
      case Coordinates::align_corners:
        if (axis.to <= 1) return {axis.to, 0};
        return {axis.to, axis.from - 1, 0, axis.to - 1};
      default:
        if (coordinates_ == Coordinates::pytorch_half_pixel && axis.to <= 1) return {axis.to, 0};
        return {axis.to, 2 * under, under - over, 2 * over};
    }
  }

  /// The same in lowest terms, and for `nearest` moved so that each floor is the element to read.
  MovingSampling sampling(const Stretching& axis) const {
    MovingSampling s = positions(axis);
    if (filter_ == Filter::nearest) {
      s = {s.size, 2 * s.step, 2 * s.offset, 2 * s.denominator};
      const Tie tie = tie_for(axis);
      if (tie == Tie::ceil) s.offset += s.denominator - 1;
      if (tie == Tie::round_up) s.offset += s.denominator / 2;
      if (tie == Tie::round_down) s.offset += s.denominator / 2 - 1;
      // Less than one common unit of the step and the denominator never changes a floor.
      const Extent unit = common_divisor(s.step, s.denominator);
      s.offset = floor_div(s.offset, unit) * unit;
    }
    const Extent common = common_divisor(common_divisor(s.step, s.offset), s.denominator);
    return {s.size, s.step / common, s.offset / common, s.denominator / common};
  }

  Tie tie_for(const Stretching& axis) const {
    if (tie_ != Tie::by_direction) return tie_;
    return axis.scale.over < axis.scale.under ? Tie::ceil : Tie::floor;
  }

  /// The position of each result, in float64. For `nearest`, its floor is the element to read.
  Term places(const OnnxNode& node, const Stretching& axis) const {
    if (coordinates_ != Coordinates::crop) {
      const MovingSampling s = sampling(axis);
      return (node.iota(s.size, DataType::float64) * real_of(node, s.step) +
              real_of(node, s.offset)) /
             real_of(node, s.denominator);
    }
    const Term place = crop_places(node, axis);
    if (filter_ != Filter::nearest || tie_ == Tie::floor) return place;
    if (tie_ == Tie::round_up) return place + 0.5;
    return (tie_ == Tie::ceil ? place : place - 0.5).apply(UnaryKind::ceil);
  }

  static Term crop_places(const OnnxNode& node, const Stretching& axis) {
    const Term last = real_of(node, axis.from - 1);
    const Term span = last * (axis.crop_end - axis.crop_start);
    const Term index = node.iota(axis.to, DataType::float64);
    return last * axis.crop_start +
           (axis.to > 1 ? index * span / real_of(node, axis.to - 1) : index + span / 2);
  }

  // ---- Lowering ----

  /// The core's resize, where it serves: an image whose rows and columns are all that changes.
  Term resize_image(Term x, std::span<const Stretching> plan, std::span<const int> changed) const {
    const bool is_blurred = std::ranges::any_of(plan, [&](auto& axis) { return blurs(axis); });
    const bool suits = filter_ == Filter::nearest ||
                       (filter_ == Filter::linear && (is_float(x.type()) || is_8_bit(x.type())));
    if (x.rank() != 4 || !suits || is_blurred || coordinates_ == Coordinates::crop) return {};
    const ResizeKind kind = filter_ == Filter::nearest ? ResizeKind::nearest : ResizeKind::linear;
    if (changed.front() >= 2) {
      const Op op = resize_to(kind, sampling(plan[2]), sampling(plan[3]));
      return x.move_axis(1, -1).apply(op).move_axis(-1, 1);
    }
    if (changed.front() < 1 || changed.back() > 2) return {};
    return x.apply(resize_to(kind, sampling(plan[1]), sampling(plan[2])));
  }

  Term weight_at(Term distance) const {
    if (filter_ == Filter::linear) return (1 - distance).clamp({.min = 0});
    const double a = cubic_coefficient_;
    const Term near = (distance * (a + 2) - (a + 3)) * distance * distance + 1;
    const Term far = (((distance - 5) * distance + 8) * distance - 4) * a;
    return (distance > 1).select((distance < 2).select(far, far.scalar(0)), near);
  }

  /// The indices and weights are formulas, which fold into tables unless the extents move.
  Term resample(const OnnxNode& node, Term x, int axis, const Stretching& stretching) const {
    const Term place = places(node, stretching).clamp({-1.0 * max_extent, 2.0 * max_extent});
    const Term whole = place.apply(UnaryKind::floor);
    const auto confined = [&](Term index) {
      return index.clamp({.min = 0}).apply(BinaryKind::minimum, real_of(node, stretching.from - 1));
    };
    if (filter_ == Filter::nearest) return x.gather(axis, confined(whole).cast(DataType::int64));

    const auto [over, under] = blurs(stretching) ? stretching.scale : Ratio{};
    const Extent reach = ceil_div((filter_ == Filter::cubic ? 2 : 1) * under, over);
    const Term index =
        whole.unsqueeze(1) + (node.iota(2 * reach, DataType::float64) - real_of(node, reach - 1));
    Term distance = (index - place.unsqueeze(1)).apply(UnaryKind::abs);
    if (blurs(stretching)) distance = distance * (real_of(node, over) / real_of(node, under));
    const Term inside = confined(index);
    Term weights = weight_at(distance);
    if (exclude_outside_) weights = inside.equals(index).select(weights, weights.scalar(0));
    if (exclude_outside_ || blurs(stretching)) {
      const Term sum = weights.sum(1);
      weights = sum.equals(0).select(sum, weights / sum);
    }
    return x.apply(op::Interpolate{axis}, {inside.cast(DataType::int64), weights.cast(x.type())});
  }

  /// Fills what a crop takes from outside the input.
  Term extrapolate(const OnnxNode& node, Term x, int axis, const Stretching& stretching) const {
    if (coordinates_ != Coordinates::crop) return x;
    const Term place = crop_places(node, stretching);
    const Term inside = (place >= 0) & (place <= real_of(node, stretching.from - 1));
    return inside.along(axis, x.rank()).select(x, x.scalar(extrapolation_));
  }

  bool blurs(const Stretching& axis) const {
    return antialias_ && axis.scale.over < axis.scale.under;
  }

  // The defaults are those of Upsample, and of Resize in opset 10.
  Filter filter_;
  Coordinates coordinates_ = Coordinates::asymmetric;
  Tie tie_ = Tie::by_direction;
  Aspect aspect_ = Aspect::stretch;
  std::vector<int64_t> axes_;
  std::vector<double> scales_;
  int scales_input_ = 2;
  bool antialias_ = false;
  bool exclude_outside_ = false;
  float cubic_coefficient_ = -0.75F;
  float extrapolation_ = 0;
};

}  // namespace

std::vector<Rule> resize_rules() {
  return {
      {"Resize", 10, takes(1, 4), construct<Resize>},
      {"Upsample", 7, takes(1, 2), construct<Resize>},
  };
}

}  // namespace ulna::onnx
