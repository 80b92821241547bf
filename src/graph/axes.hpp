#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <ulna/backend/ops.hpp>
#include <ulna/shape.hpp>

#include "base/extent.hpp"
#include "ops/shapes.hpp"

// Arithmetic on the axes, shapes and windows that a file states. All of it checks its arguments.

namespace ulna::lower {

/// Counts a negative axis from the end.
int checked_axis(int64_t axis, int rank);
/// The same for a list, which may name an axis twice.
Axes checked_axes(std::span<const int64_t> axes, int rank);

/// `role` is what the message calls the operand, such as "the filter".
void require_rank(const Extents& shape, int rank, std::string_view role);

Extents without_axes(const Extents& shape, Axes axes);

/// `shape` without the listed axes, whose extents must be 1, or else without all such axes.
Extents squeezed(const Extents& shape, std::span<const int64_t> listed);

/// The shape of rank `rank` that has `extent` along `axis`, and 1 elsewhere.
Extents along_axis(int rank, int axis, Extent extent);

/// `shape`, in which one extent may be -1, completed so that it holds `elements`.
Extents complete_shape(Extents shape, Extent elements);

/// Which end of an axis takes the extra element when the total padding is odd.
enum class OddPadding : uint8_t { after, before };

/// Pads `window` so that it yields `ceil(extent / stride)` results for each spatial axis of the
/// channels-last `input`.
void pad_to_same(MovingWindow& window, const Extents& input, OddPadding odd = OddPadding::after);

/// Evenly spaced indices along one axis.
struct Stretch {
  Extent start = 0;
  Extent count = 0;
  int64_t step = 1;
};

/// What `[begin:end:step]` selects from `extent` elements in Python.
Stretch python_slice(Extent extent, std::optional<Extent> begin, std::optional<Extent> end,
                     int64_t step);

}  // namespace ulna::lower
