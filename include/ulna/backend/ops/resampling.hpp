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

/// images [N, H, W, C], (x, y) points [N, P, Q, 2], both float32 -> bilinear samples [N, P, Q, C],
/// with zeros beyond the image.
struct Warp {
  static constexpr std::string_view name = "warp";

  /// Whether a point just outside the image fades to zero, instead of reading nothing at all.
  bool fades = false;

  void fields(auto& field) { field("fades", fades); }
};

}  // namespace ulna::op
