#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include <ulna/backend/ops/pooling.hpp>
#include <ulna/backend/ops/resampling.hpp>

#include "ops/definition.hpp"
#include "ops/support/regions.hpp"
#include "ops/support/strided.hpp"
#include "ops/support/taps.hpp"

// Operators whose results are weighted sums of pixels that their operands choose.
namespace ulna::op {
namespace {

struct WeightedPixel {
  int64_t index;
  double weight;
};

double filter_weight(Warp::Filter filter, double distance) {
  if (filter == Warp::Filter::nearest) return 1;
  if (filter == Warp::Filter::linear) return 1 - distance;
  if (distance <= 1) return (1.25 * distance - 2.25) * distance * distance + 1;
  return -0.75 * (((distance - 5) * distance + 8) * distance - 4);
}

/// The pixel that a tap reads, if any.
std::optional<int64_t> confine(const Warp& op, int64_t extent, double index) {
  const auto last = static_cast<double>(extent - 1);
  if (op.outside == Warp::Outside::reflection) {
    const WarpAxis axis(op, extent);
    const double phase = std::fmod(index, axis.period) + (index < 0 ? axis.period : 0);
    index = std::min(phase, axis.mirror - phase);
  } else if (const bool inside = index >= 0 && index <= last;
             !inside && op.outside == Warp::Outside::zeros) {
    return std::nullopt;
  }
  return static_cast<int64_t>(index > 0 ? std::min(index, last) : 0);
}

/// Ties for the nearest pixel depend on the precision, so this works in that of the operands.
template <class Real>
double place_of(const WarpAxis& axis, double coordinate) {
  const Real shifted = static_cast<Real>(coordinate) + static_cast<Real>(axis.shift);
  return (shifted * static_cast<Real>(axis.factor) - static_cast<Real>(axis.margin)) / 2;
}

/// Turns each of `taps` into several, round `place` on one more axis.
std::vector<WeightedPixel> spread_taps(const Warp& op, std::span<const WeightedPixel> taps,
                                       int64_t extent, double place) {
  std::vector<WeightedPixel> spread;
  const bool is_inside = place >= 0 && place <= static_cast<double>(extent - 1);
  if (!is_inside && !op.fades) return spread;
  const int count = taps_of(op.filter);
  const double whole = count == 1 ? std::rint(place) : std::floor(place);
  for (int i = 0; i < count; ++i) {
    const int offset = count == 4 ? i - 1 : i;
    const std::optional<int64_t> index = confine(op, extent, whole + offset);
    if (!index) continue;
    const double weight = filter_weight(op.filter, std::abs(place - whole - offset));
    for (const WeightedPixel& tap : taps)
      spread.push_back({tap.index * extent + *index, tap.weight * weight});
  }
  return spread;
}

void pool_pixels(const float* image, int64_t width, TapRange rows, TapRange columns,
                 std::span<float> out) {
  std::ranges::fill(out, rows.first < rows.last && columns.first < columns.last ? -HUGE_VALF : 0);
  for (int64_t row = rows.first; row < rows.last; ++row) {
    for (int64_t column = columns.first; column < columns.last; ++column) {
      const float* const pixel = image + (row * width + column) * out.size();
      for (size_t i = 0; i < out.size(); ++i) out[i] = std::max(out[i], pixel[i]);
    }
  }
}

std::vector<WeightedPixel> taps_in_cell(const RegionSide& side, int64_t cell) {
  std::vector<WeightedPixel> taps;
  for (int i = 0; i < static_cast<int>(side.samples()); ++i) {
    if (const auto sample = side.sample(cell, i)) {
      for (const auto& [index, weight] : *sample) taps.push_back({index, weight});
    }
  }
  return taps;
}

void pool_samples(const Context& context, const PoolRegions& op, const float* image, int64_t width,
                  const Region& region, int64_t bin, std::span<float> out) {
  const bool maximum = op.kind == PoolRegions::Kind::sampled_maximum;
  const std::vector rows = taps_in_cell(region.down, bin / op.columns);
  const std::vector columns = taps_in_cell(region.across, bin % op.columns);
  const double count = double{region.down.samples()} * region.across.samples();
  // Samples outside the image are 0.
  const bool all_inside = static_cast<double>(rows.size() * columns.size()) == 4 * count;
  std::ranges::fill(out, maximum && all_inside && count > 0 ? -HUGE_VALF : 0);
  for (const WeightedPixel& row : rows) {
    context.check_cancelled();
    for (const WeightedPixel& column : columns) {
      const float* const pixel = image + (row.index * width + column.index) * out.size();
      const auto weight = static_cast<float>(row.weight * column.weight / (maximum ? 1 : count));
      for (size_t i = 0; i < out.size(); ++i)
        out[i] = maximum ? std::max(out[i], weight * pixel[i]) : out[i] + weight * pixel[i];
    }
  }
}

}  // namespace

Results infer(const Interpolate& op, const Inputs& in) {
  in.expect(3);
  check_type(in[0], is_float(in[0].type));
  check_axis(in[0], op.axis);
  check_type(in[1], in[1].type == DataType::int64);
  check_rank(in[1], 2);
  check_same_type(in[0], in[2]);
  check_shape(in[2], in[1].shape);
  Extents shape = in[0].shape;
  shape[op.axis] = in[1].shape[0];
  return {in[0].with(shape)};
}

void evaluate(const Context& context, const Interpolate& op, Tensors in, Tensors out) {
  const Lines from(in[0].shape(), op.axis);
  const Lines to(out[0].shape(), op.axis);
  const std::span indices = in[1].values<int64_t>();
  check_taps(indices, from.length);
  const std::vector<double> values = load_all<double>(context, in[0]);
  const std::vector<double> weights = load_all<double>(context, in[2]);
  std::vector<double> sums = context.workspace<double>(out[0].size());
  for (int64_t line = 0; line < to.count; ++line) {
    context.check_cancelled();
    for (int64_t i = 0; i < std::ssize(indices); ++i)
      sums[to.at(line, i / in[1].shape()[1])] += weights[i] * values[from.at(line, indices[i])];
  }
  store_all(context, out[0], sums);
}

Results infer(const Warp& op, const Inputs& in) {
  in.expect(2);
  check_floats(in);
  check_supported(op.spatial_rank >= 1 && op.spatial_rank <= 3,
                  "is not implemented for {} spatial axes", op.spatial_rank);
  const Extents& images = in[0].shape;
  Extents shape = in[1].shape;
  check_model(images.rank() == op.spatial_rank + 2 && shape.rank() >= 2 && shape[0] == images[0] &&
                  shape.back() == op.spatial_rank,
              "images {} can't be sampled at points {}", images, shape);
  shape[shape.rank() - 1] = images.back();
  return {in[0].with(shape)};
}

void evaluate(const Context& context, const Warp& op, Tensors in, Tensors out) {
  if (in[0].size() == 0) return clear(out);
  const Shape& shape = in[0].shape();
  const std::vector<double> values = load_all<double>(context, in[0]);
  const std::vector<double> points = load_all<double>(context, in[1]);
  const int rank = op.spatial_rank;
  const int64_t count = std::ssize(points) / rank;
  const auto place = in[0].type() == DataType::float64 ? place_of<double> : place_of<float>;
  std::vector<double> sums(shape.back());
  for (int64_t point = 0; point < count; ++point) {
    std::vector<WeightedPixel> taps{{point / (count / shape[0]), 1}};
    for (int axis = 1; axis <= rank; ++axis) {
      const double coordinate = points[point * rank + rank - axis];
      taps = spread_taps(op, taps, shape[axis], place(WarpAxis(op, shape[axis]), coordinate));
    }
    std::ranges::fill(sums, 0);
    for (const auto& [index, weight] : taps) {
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * values[index * sums.size() + i];
    }
    store(context, out[0], point * shape.back(), std::span(sums));
  }
}

Results infer(const PoolRegions& op, const Inputs& in) {
  in.expect(3);
  check_type(in[0], in[0].type == DataType::float32);
  check_same_type(in[0], in[1]);
  check_rank(in[0], 4);
  check_model(in[0].shape.elements(1, 3) > 0, "it can't pool an empty image");
  check_rank(in[2], 1);
  check_shape(in[1], {in[2].shape[0], 4});
  return {{DataType::float32, {in[2].shape[0], op.rows, op.columns, in[0].shape[3]}}};
}

void evaluate(const Context& context, const PoolRegions& op, Tensors in, Tensors out) {
  const Shape& shape = in[0].shape();
  const float* corners = in[1].values<float>().data();
  std::span<float> rest = out[0].mutable_values<float>();
  for (const double index : load_all<double>(context, in[2])) {
    const Region region(op, shape, corners);
    region.check(index);
    const float* image = &in[0].values<float>()[static_cast<int64_t>(index) * shape.elements(1, 4)];
    for (int64_t bin = 0; bin < op.rows * op.columns; ++bin, rest = rest.subspan(shape[3])) {
      context.check_cancelled();
      if (op.kind == PoolRegions::Kind::maximum) {
        pool_pixels(image, shape[2], region.down.pixels(bin / op.columns),
                    region.across.pixels(bin % op.columns), rest.first(shape[3]));
      } else {
        pool_samples(context, op, image, shape[2], region, bin, rest.first(shape[3]));
      }
    }
    corners += 4;
  }
}

Family sampling_family() {
  return family_of<Interpolate, Warp, PoolRegions>();
}

}  // namespace ulna::op
