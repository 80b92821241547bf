#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include <ulna/backend/ops/pooling.hpp>

#include "base/fail.hpp"
#include "ops/support/windows.hpp"

// Where the bins of a `PoolRegions` fall on its image.
namespace ulna::op {

/// A region along one axis of `extent` pixels, cut into `cells`.
class RegionSide {
 public:
  /// The two pixels round a bilinear sample, with their weights.
  using Sample = std::array<std::pair<int64_t, float>, 2>;

  /// The ends are in pixels.
  RegionSide(const PoolRegions& op, float start, float end, int64_t cells, int64_t extent)
      : extent_(extent) {
    if (op.kind == PoolRegions::Kind::maximum) {
      start_ = std::round(start);
      size_ = std::max(std::round(end) - start_ + 1, 1.0F) / static_cast<float>(cells);
      return;
    }
    const float offset = op.half_pixel ? 0.5F : 0;
    start_ = start - offset;
    const float length = end - offset - start_;
    size_ = (op.half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(cells);
    samples_ = op.samples > 0 ? static_cast<float>(op.samples) : std::max(std::ceil(size_), 0.0F);
  }

  /// The whole pixels of a cell.
  TapRange pixels(int64_t cell) const {
    const auto inside = [&](float index) {
      const float limited = index > 0 ? std::min(index, static_cast<float>(extent_)) : 0;
      return std::min(static_cast<int64_t>(limited), extent_);
    };
    const auto place = static_cast<float>(cell);
    return {inside(start_ + std::floor(place * size_)),
            inside(start_ + std::ceil((place + 1) * size_))};
  }

  /// In each cell.
  float samples() const { return samples_; }

  /// Nothing if it misses the image.
  std::optional<Sample> sample(int64_t cell, int index) const {
    const float place = start_ + static_cast<float>(cell) * size_ +
                        (static_cast<float>(index) + 0.5F) * size_ / samples_;
    const bool hits = place >= -1 && place <= static_cast<float>(extent_);
    if (!hits) return std::nullopt;
    const int64_t last = extent_ - 1;
    const float inside = std::clamp(place, 0.0F, static_cast<float>(last));
    const int64_t low = std::min(static_cast<int64_t>(inside), last);
    const float fraction = inside - static_cast<float>(low);
    return Sample{{{low, 1 - fraction}, {std::min(low + 1, last), fraction}}};
  }

  /// Whether a cell has samples, and none misses the image.
  bool all_inside(int64_t cell) const {
    return samples_ > 0 && sample(cell, 0) && sample(cell, static_cast<int>(samples_) - 1);
  }

 private:
  int64_t extent_;
  float start_ = 0;
  /// Of a cell.
  float size_ = 0;
  float samples_ = 0;
};

struct Region {
  /// `corners` are its row of the operand, and `images` is the shape of the batch.
  Region(const PoolRegions& op, const Shape& images, const float* corners)
      : down(op, corners[1] * op.scale, corners[3] * op.scale, op.rows, images[1]),
        across(op, corners[0] * op.scale, corners[2] * op.scale, op.columns, images[2]),
        batch(images[0]) {}

  /// Throws unless it can be pooled from image `index`.
  void check(double index) const {
    constexpr float max_samples = 65536;
    check_argument(index >= 0 && index < static_cast<double>(batch),
                   "a region is in image {}, but the batch has {}", index, batch);
    for (const float samples : {down.samples(), across.samples()}) {
      check_argument(samples <= max_samples, "a region needs {} samples a bin; the limit is {}",
                     samples, max_samples);
    }
  }

  RegionSide down;
  RegionSide across;
  int64_t batch;
};

}  // namespace ulna::op
