#pragma once

#include <ulna/backend/ops/attributes.hpp>

namespace ulna {

enum class ResizeKind : uint8_t {
  nearest,  ///< Reads the element at the floor of the position.
  linear,
};

/// Where a resize reads along one axis. Output index `i` falls at input position
/// `(i * step + offset) / denominator`, clamped to the input. Integers keep ties exact.
struct Sampling {
  int64_t size = 1;
  int64_t step = 1;
  int64_t offset = 0;
  int64_t denominator = 1;

  bool operator==(const Sampling&) const = default;
};

}  // namespace ulna

namespace ulna::op {

/// input [N, H, W, C]. May be quantised, with the same encoding out.
struct Resize {
  static constexpr std::string_view name = "resize";

  ResizeKind kind = ResizeKind::nearest;
  Sampling rows;
  Sampling columns;
  Rounding rounding = Rounding::nearest_even;

  void fields(auto& field) {
    field("kind", kind);
    field("size", rows.size, columns.size);
    field("step", rows.step, columns.step);
    field("offset", rows.offset, columns.offset);
    field("denominator", rows.denominator, columns.denominator);
    field("rounding", rounding);
  }
};

/// input, int64 indices [M, T], weights [M, T] -> the input with `M` elements along `axis`, each
/// the sum of `T` of the input's, by their weights. For floats.
struct Interpolate {
  static constexpr std::string_view name = "interpolate";
  int axis = 0;

  void fields(auto& field) { field("axis", axis); }
};

/// images [N, spatial..., C], points [N, any..., R] -> samples [N, any..., C], for floats. A point
/// has a coordinate for each of the `R` spatial axes, the innermost first, as in (x, y).
struct Warp {
  static constexpr std::string_view name = "warp";
  static constexpr int newest_version = 2;
  /// `nearest` rounds ties to even, and `cubic` is Keys' filter with a coefficient of -0.75.
  enum class Filter : uint8_t { linear, nearest, cubic };
  /// What a tap beyond the image reads. A reflection is about the ends that `Coordinates` gives.
  enum class Outside : uint8_t { zeros, border, reflection };
  /// Unless they count pixels, they go from -1 to 1 between the outer pixels' edges, or centres.
  enum class Coordinates : uint8_t { pixels, edges, centres };

  /// Unless this is set, a point that is at all outside the outer pixels' centres reads nothing.
  bool fades = false;
  Filter filter = Filter::linear;
  Outside outside = Outside::zeros;
  Coordinates coordinates = Coordinates::pixels;
  /// `R`, from 1 to 3.
  int spatial_rank = 2;

  void fields(auto& field) {
    field("fades", fades);
    field("filter", filter);
    field("outside", outside);
    field("coordinates", coordinates);
    field("spatial_rank", spatial_rank);
  }
  int version(size_t /*inputs*/) const {
    const bool is_plain = filter == Filter::linear && outside == Outside::zeros;
    return is_plain && coordinates == Coordinates::pixels && spatial_rank == 2 ? 1 : 2;
  }
};

}  // namespace ulna::op
