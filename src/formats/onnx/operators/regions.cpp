#include <algorithm>
#include <array>
#include <cmath>

#include <ulna/backend/context.hpp>

#include "base/fail.hpp"
#include "formats/common/axes.hpp"
#include "formats/onnx/operators.hpp"
#include "formats/onnx/operators/host.hpp"

// Pools over regions of interest, which are known only at run time.

namespace ulna::onnx {
namespace {

/// One image of a float32 batch [N, H, W, C].
class Image {
 public:
  Image(const Tensor& batch, double index) : shape_(batch.shape()) {
    check_argument(index >= 0 && index < static_cast<double>(shape_[0]),
                   "a region is in image {}, but the batch has {}", index, shape_[0]);
    values_ = batch.values<float>().subspan(static_cast<int64_t>(index) * shape_.elements(1, 4));
  }

  /// Rows for axis 0, and columns for axis 1.
  int64_t extent(int axis) const { return shape_[axis + 1]; }
  const float* pixel(int64_t row, int64_t column) const {
    return values_.data() + (row * shape_[2] + column) * shape_[3];
  }

 private:
  Shape shape_;
  std::span<const float> values_;
};

/// One cell of a region's grid.
struct Bin {
  Image image;
  /// The region's left, top, right and bottom.
  std::span<const float> corners;
  /// The row and column of the cell, and how many there are.
  std::array<int64_t, 2> place;
  std::array<int64_t, 2> grid;
};

struct RoiAlign {
  struct Tap {
    int64_t index;
    float weight;
  };
  /// The taps along one axis for the samples that fall on the image, and how many samples there
  /// are.
  struct Samples {
    std::vector<Tap> taps;
    float count = 0;
  };
  static constexpr float max_samples = 65536;

  Samples samples(const Bin& bin, int axis) const {
    const float offset = half_pixel ? 0.5F : 0;
    const float start = bin.corners[1 - axis] * scale - offset;
    const float length = bin.corners[3 - axis] * scale - offset - start;
    const float size =
        (half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(bin.grid[axis]);
    Samples result{{}, ratio > 0 ? static_cast<float>(ratio) : std::max(std::ceil(size), 0.0F)};
    check_argument(result.count <= max_samples, "a region needs {} samples a bin; the limit is {}",
                   result.count, max_samples);
    const int64_t last = bin.image.extent(axis) - 1;
    for (int i = 0; i < static_cast<int>(result.count); ++i) {
      const float within = (static_cast<float>(i) + 0.5F) * size / result.count;
      const float place = start + static_cast<float>(bin.place[axis]) * size + within;
      if (!(place >= -1 && place <= static_cast<float>(last + 1))) continue;
      const float inside = std::clamp(place, 0.0F, static_cast<float>(last));
      const int64_t low = std::min(static_cast<int64_t>(inside), last);
      const float fraction = inside - static_cast<float>(low);
      result.taps.insert(result.taps.end(),
                         {{low, 1 - fraction}, {std::min(low + 1, last), fraction}});
    }
    return result;
  }

  void operator()(const Context& context, const Bin& bin, std::span<float> out) const {
    const Samples rows = samples(bin, 0);
    const Samples columns = samples(bin, 1);
    const float count = rows.count * columns.count;
    // Samples outside the image are 0.
    const bool all_inside = static_cast<float>(rows.taps.size() * columns.taps.size()) == 4 * count;
    std::ranges::fill(out, maximum && all_inside && count > 0 ? -HUGE_VALF : 0);
    for (const Tap& row : rows.taps) {
      context.check_cancelled();
      for (const Tap& column : columns.taps) {
        const float* const pixel = bin.image.pixel(row.index, column.index);
        const float weight = row.weight * column.weight / (maximum ? 1 : count);
        for (size_t i = 0; i < out.size(); ++i) {
          out[i] = maximum ? std::max(out[i], weight * pixel[i]) : out[i] + weight * pixel[i];
        }
      }
    }
  }

  bool maximum;
  bool half_pixel;
  int64_t ratio;
  float scale;
};

struct MaxRoiPool {
  /// The pixels of a bin along one axis, from the first up to the second.
  std::array<int64_t, 2> range(const Bin& bin, int axis) const {
    const float start = std::round(bin.corners[1 - axis] * scale);
    const float length = std::max(std::round(bin.corners[3 - axis] * scale) - start + 1, 1.0F);
    const float size = length / static_cast<float>(bin.grid[axis]);
    const auto inside = [&](float index) {
      const auto extent = static_cast<float>(bin.image.extent(axis));
      return std::min(static_cast<int64_t>(std::fmin(std::fmax(index, 0), extent)),
                      bin.image.extent(axis));
    };
    const auto place = static_cast<float>(bin.place[axis]);
    return {inside(start + std::floor(place * size)),
            inside(start + std::ceil((place + 1) * size))};
  }

  void operator()(const Context& /*context*/, const Bin& bin, std::span<float> out) const {
    const auto [top, bottom] = range(bin, 0);
    const auto [left, right] = range(bin, 1);
    std::ranges::fill(out, top < bottom && left < right ? -HUGE_VALF : 0);
    for (int64_t row = top; row < bottom; ++row) {
      for (int64_t column = left; column < right; ++column) {
        const float* const pixel = bin.image.pixel(row, column);
        for (size_t i = 0; i < out.size(); ++i) out[i] = std::max(out[i], pixel[i]);
      }
    }
  }

  float scale;
};

using PoolBin =
    std::function<void(const Context& context, const Bin& bin, std::span<float> channels)>;

void pool_bins(const Context& context, const PoolBin& pool, Tensors in, Tensors out) {
  const Shape& shape = out[0].shape();
  std::span<float> rest = out[0].mutable_values<float>();
  for (int64_t region = 0; region < shape[0]; ++region) {
    const Image image(in[0], in[2].values<double>()[region]);
    const std::span<const float> corners = in[1].values<float>().subspan(4 * region, 4);
    for (int64_t cell = 0; cell < shape[1] * shape[2]; ++cell, rest = rest.subspan(shape[3])) {
      context.check_cancelled();
      pool(context, {image, corners, {cell / shape[2], cell % shape[2]}, {shape[1], shape[2]}},
           rest.first(shape[3]));
    }
  }
}

/// `corners` is [R, 4], and `images` [R] says which image of the first input each region is in.
Term pool_regions(const OnnxNode& c, Term corners, Term images, const Shape& grid,
                  const PoolBin& pool) {
  const Term x = c.input(0);
  lower::require_rank(x.shape(), 4, "the input");
  check_supported(x.type() != DataType::float64, "float64 is not implemented");
  check_model(x.extent(2) > 0 && x.extent(3) > 0, "it can't pool an empty image");
  const int64_t regions = images.elements();
  const std::vector<Term> pooled = call_host(
      c, "PoolRegions",
      {x.cast(DataType::float32).move_axis(1, -1),
       corners.cast(DataType::float32).reshape({regions, 4}), images.cast(DataType::float64)},
      {{DataType::float32, {regions, grid[0], grid[1], x.extent(1)}}},
      [pool](const Context& context, Tensors in, Tensors out) {
        pool_bins(context, pool, in, out);
      });
  return pooled[0].move_axis(-1, 1).cast(x.type());
}

Lower roi_align(NodeReader& node) {
  const bool half_pixel = node.version() >= 16 &&
                          node.choice<bool>("coordinate_transformation_mode",
                                            {{"half_pixel", true}, {"output_half_pixel", false}});
  const RoiAlign pool{node.choice<bool>("mode", {{"avg", false}, {"max", true}}), half_pixel,
                      node.integer("sampling_ratio", 0), node.real("spatial_scale", 1)};
  const Shape grid{node.positive("output_height", 1), node.positive("output_width", 1)};
  return [=](const OnnxNode& c) { return pool_regions(c, c.input(1), c.input(2), grid, pool); };
}

Lower max_roi_pool(NodeReader& node) {
  const MaxRoiPool pool{node.real("spatial_scale", 1)};
  const Shape grid(node.integers("pooled_shape"));
  check_model(grid.rank() == 2, "its pooled_shape should have two extents");
  return [=](const OnnxNode& c) {
    return pool_regions(c, c.input(1).slice(1, 1, 4), c.input(1).at(1, 0), grid, pool);
  };
}

}  // namespace

std::span<const Operator> region_operators() {
  static constexpr auto operators = std::to_array<Operator>({
      Operator{"MaxRoiPool", 1, takes(2), max_roi_pool}.except("No float64"),
      Operator{"RoiAlign", 10, takes(3), roi_align}.except("No float64"),
  });
  return operators;
}

}  // namespace ulna::onnx
