#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <ulna/backend/ops.hpp>
#include <ulna/shape.hpp>

// Arithmetic on the axes, shapes and windows that a file states. All of it checks its arguments.

namespace ulna::lower {

/// Counts a negative axis from the end.
int checked_axis(int64_t axis, int rank);
/// The same for a list, which may name an axis twice.
Axes checked_axes(std::span<const int64_t> axes, int rank);

/// `role` is what the message calls the operand, such as "the filter".
void require_rank(const Shape& shape, int rank, std::string_view role);

Shape without_axes(const Shape& shape, Axes axes);

/// `shape` without the listed axes, whose extents must be 1, or else without all such axes.
Shape squeezed(const Shape& shape, std::span<const int64_t> listed);

/// The shape of rank `rank` that has `extent` along `axis`, and 1 elsewhere.
Shape along_axis(int rank, int axis, int64_t extent);

/// `shape`, in which one extent may be -1, completed so that it holds `elements`.
Shape complete_shape(Shape shape, int64_t elements);

/// Which end of an axis takes the extra element when the total padding is odd.
enum class OddPadding : uint8_t { after, before };

/// Pads `window` so that it yields `ceil(extent / stride)` results for each spatial axis of the
/// channels-last `input`.
void pad_to_same(Window& window, const Shape& input, OddPadding odd = OddPadding::after);

/// Evenly spaced indices along one axis.
struct Stretch {
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;
};

/// What `[begin:end:step]` selects from `extent` elements in Python.
Stretch python_slice(int64_t extent, std::optional<int64_t> begin, std::optional<int64_t> end,
                     int64_t step);

}  // namespace ulna::lower
