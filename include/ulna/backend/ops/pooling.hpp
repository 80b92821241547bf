#pragma once

#include <ulna/backend/ops/attributes.hpp>

namespace ulna {

enum class PoolKind : uint8_t {
  maximum,
  average,
  /// The int64 position of the first maximum, counted over the input's spatial axes.
  arg_maximum,
};

}  // namespace ulna

namespace ulna::op {

/// input [N, spatial..., C]. Padding never wins a maximum. An average divides by the taps that fall
/// on the input, or on the padding within `counted_before` and `counted_after` of it (none if those
/// are empty). Encoded, for averages.
struct Pool {
  static constexpr std::string_view name = "pool";

  PoolKind kind = PoolKind::maximum;
  Window window;
  Shape counted_before{};
  Shape counted_after{};
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;

  void fields(auto& field) {
    field("kind", kind);
    window.fields(field);
    field("counted_before", counted_before);
    field("counted_after", counted_after);
    bounds.fields(field);
    field("rounding", rounding);
  }
};

/// columns [P, taps, places...] -> planes [P, spatial...]. Each column holds the taps of the window
/// at one of its places, and is added to the plane there. The padding is then cut off, or is zeros
/// that are added if it is negative.
struct OverlapAdd {
  static constexpr std::string_view name = "overlap_add";
  Window window;

  void fields(auto& field) { window.fields(field); }
};

/// float32 images [N, H, W, C], float32 regions [R, 4] as (left, top, right, bottom), the image
/// that each is in [R] -> [R, rows, columns, C], pooled over each bin of a grid on the region.
struct PoolRegions {
  static constexpr std::string_view name = "pool_regions";
  /// The first takes whole pixels, and the others take bilinear samples, as RoI Align does.
  enum class Kind : uint8_t { maximum, sampled_maximum, sampled_average };

  Kind kind = Kind::maximum;
  /// Pixels for each unit of the regions' corners.
  float scale = 1;
  bool half_pixel = false;
  /// Along each side of a bin. Unless this is positive, there is one for each pixel.
  int64_t samples = 0;
  int64_t rows = 1;
  int64_t columns = 1;

  void fields(auto& field) {
    field("kind", kind);
    field("scale", scale);
    field("half_pixel", half_pixel);
    field("samples", samples);
    field("grid", rows, columns);
  }
};

}  // namespace ulna::op
