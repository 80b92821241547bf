#include "graph/axes.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"

namespace ulna::lower {

int checked_axis(int64_t axis, int rank) {
  check_model(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes checked_axes(std::span<const int64_t> axes, int rank) {
  Axes set;
  for (const int64_t axis : axes) set.insert(checked_axis(axis, rank));
  return set;
}

void require_rank(const Extents& shape, int rank, std::string_view role) {
  check_model(shape.rank() == rank, "{} must have {} axes, but has shape {}", role, rank, shape);
}

Extents without_axes(const Extents& shape, Axes axes) {
  Extents kept;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!axes.contains(axis)) kept.push_back(shape[axis]);
  }
  return kept;
}

Extents squeezed(const Extents& shape, std::span<const int64_t> listed) {
  Axes axes = checked_axes(listed, shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (listed.empty() && shape[axis] == 1) axes.insert(axis);
    check_model(!axes.contains(axis) || shape[axis] == 1,
                "axis {} of {} can't be removed: its extent isn't 1", axis, shape);
  }
  return without_axes(shape, axes);
}

Extents along_axis(int rank, int axis, Extent extent) {
  Extents shape = Extents::filled(rank, 1);
  shape[checked_axis(axis, rank)] = extent;
  return shape;
}

Extents complete_shape(Extents shape, Extent elements) {
  const Extents stated = shape;
  Extent* const open = std::find(shape.begin(), shape.end(), -1);
  if (open != shape.end()) *open = 1;
  check_model(std::ranges::all_of(shape, [](Extent extent) { return extent >= 0; }),
              "shape {} may have one extent of -1, and no other negative one", stated);
  if (open != shape.end() && shape.elements() > 0) *open = elements / shape.elements();
  check_model(shape.elements() == elements, "{} elements can't take the shape {}", elements,
              stated);
  return shape;
}

void pad_to_same(MovingWindow& window, const Extents& input, OddPadding odd) {
  require_rank(input, window.rank() + 2, "the input");
  window.pad_before = window.pad_after = Shape::filled(window.rank(), 0);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.stride[axis];
    check_model(window.size[axis] > 0 && stride > 0 && window.dilation[axis] > 0,
                "window size {}, stride {} and dilation {} must be positive", window.size,
                window.stride, window.dilation);
    const int64_t last_tap = checked_mul(window.size[axis] - 1, window.dilation[axis]);
    if (last_tap == 0) continue;
    const Extent extent = input[axis + 1];
    const Extent last_start = (ceil_div(extent, stride) - 1) * stride;
    const Extent total = std::max<Extent>(last_start - extent + 1 + last_tap, 0);
    window.pad_before[axis] = odd == OddPadding::after ? total / 2 : total - total / 2;
    window.pad_after[axis] = total - window.pad_before[axis];
  }
}

Stretch python_slice(Extent extent, std::optional<Extent> begin, std::optional<Extent> end,
                     int64_t step) {
  check_model(step != 0, "a slice's step can't be 0");
  // Any longer step also selects one element, and this keeps addresses from overflowing.
  if (step > extent + 1) step = extent + 1;
  if (step < -extent - 1) step = -extent - 1;
  const Extent lowest = step > 0 ? 0 : -1;
  const Extent highest = lowest + extent;
  const auto place = [&](Extent index) {
    return std::clamp(index < 0 ? index + extent : index, lowest, highest);
  };
  const Extent first = place(begin.value_or(step > 0 ? lowest : extent));
  const Extent stop = place(end.value_or(step > 0 ? extent : -extent - 1));
  const Extent distance = step > 0 ? stop - first : first - stop;
  if (distance <= 0) return {};
  const Extent count = ceil_div(distance, std::abs(step));
  return {first, count, count == 1 ? 1 : step};
}

}  // namespace ulna::lower
