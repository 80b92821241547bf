#pragma once

#include <ulna/backend/ops/attributes.hpp>

// Indices are int32 or int64. Negative ones count from the end, and any out of range is an error.

namespace ulna {

/// How a scattered value meets the one already there. Updates apply in order.
enum class ScatterKind : uint8_t { replace, add, multiply, minimum, maximum };

}  // namespace ulna

namespace ulna::op {

/// data, indices -> data's axes before `axis`, indices' axes after `batch_axes`, the rest of data.
struct Gather {
  static constexpr std::string_view name = "gather";

  int axis = 0;
  int batch_axes = 0;

  void fields(auto& field) {
    field("axis", axis);
    field("batch_axes", batch_axes);
  }
};

/// data, indices of the same rank -> one element for each index, which replaces its own `axis`.
struct GatherElements {
  static constexpr std::string_view name = "gather_elements";

  int axis = 0;

  void fields(auto& field) { field("axis", axis); }
};

/// data, indices [..., depth] -> the slices of data that each tuple of `depth` indices selects.
struct GatherSlices {
  static constexpr std::string_view name = "gather_slices";

  int batch_axes = 0;

  void fields(auto& field) { field("batch_axes", batch_axes); }
};

/// data, indices, updates: the inverse of `GatherElements`.
struct ScatterElements {
  static constexpr std::string_view name = "scatter_elements";

  ScatterKind kind = ScatterKind::replace;
  int axis = 0;

  void fields(auto& field) {
    field("kind", kind);
    field("axis", axis);
  }
};

/// data, indices, updates: the inverse of `GatherSlices`.
struct ScatterSlices {
  static constexpr std::string_view name = "scatter_slices";

  ScatterKind kind = ScatterKind::replace;

  void fields(auto& field) { field("kind", kind); }
};

/// boolean [N] -> the int64 indices [N] of the true elements, padded with zeros, and their int64
/// count [1].
struct FindTrue {
  static constexpr std::string_view name = "find_true";
};

/// [N, W] -> the first row of each group of equal rows, each row's group, each group's size, and
/// the count [1] of groups. All are int64, and the lists are [N], padded with zeros.
struct Unique {
  static constexpr std::string_view name = "unique";

  /// Whether the groups ascend, instead of coming in order of appearance.
  bool sorted = false;

  void fields(auto& field) { field("sorted", sorted); }
};

}  // namespace ulna::op
