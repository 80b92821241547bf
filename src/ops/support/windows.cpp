#include "ops/support/windows.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "ops/support/checks.hpp"

namespace ulna::op {
namespace {

int64_t origin_of(const Window& window, int axis, int64_t index) {
  return index * window.stride[axis] - window.pad_before[axis];
}

/// No tap falls on an empty input, whose other extents may be too vast to walk.
int64_t extent_of(const Shape& input, int axis) {
  return input.elements() == 0 ? 0 : input[axis + 1];
}

std::vector<std::vector<Tap>> lists_for(const Context& context, int64_t positions,
                                        int64_t most_taps) {
  context.require_room(positions, sizeof(std::vector<Tap>) + most_taps * sizeof(Tap));
  return std::vector<std::vector<Tap>>(positions);
}

}  // namespace

void check_measures(std::string_view name, const Shape& list, int count, int64_t least) {
  check_model(list.rank() == count, "{} {} should have {} entries", name, list, count);
  for (const int64_t entry : list) {
    check_model(entry >= least && entry <= max_measure, "{} {} should have entries from {} to {}",
                name, list, least, max_measure);
  }
}

void check_window(const Window& window, const TensorInfo& input, int64_t least_padding) {
  const int rank = window.rank();
  check_supported(rank == 2 || rank == 3, "is not implemented for {} spatial axes", rank);
  check_rank(input, rank + 2);
  check_measures("window", window.size, rank, 1);
  check_measures("stride", window.stride, rank, 1);
  check_measures("dilation", window.dilation, rank, 1);
  check_measures("padding", window.pad_before, rank, least_padding);
  check_measures("padding", window.pad_after, rank, least_padding);
  for (int axis = 0; axis < rank; ++axis) {
    check_model(window.reach(axis) <= max_measure, "window {} with dilation {} is too large",
                window.size, window.dilation);
  }
}

Shape slide(const Window& window, const TensorInfo& input) {
  check_window(window, input, 0);
  Shape shape = input.shape;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t padded =
        checked_add(shape[axis + 1], window.pad_before[axis] + window.pad_after[axis]);
    check_model(padded >= window.reach(axis),
                "{} is smaller than window {} with dilation {}, even when padded", input,
                window.size, window.dilation);
    shape[axis + 1] = (padded - window.reach(axis)) / window.stride[axis] + 1;
  }
  return shape;
}

TapRange taps_within(const Window& window, int axis, int64_t index, int64_t begin, int64_t end) {
  const auto first_from = [&](int64_t position) {
    const int64_t distance = std::max<int64_t>(position - origin_of(window, axis, index), 0);
    return std::min(ceil_div(distance, window.dilation[axis]), window.size[axis]);
  };
  return {first_from(begin), first_from(end)};
}

Sample sample_at(const Sampling& sampling, int64_t index, int64_t extent) {
  const int64_t numerator = std::max<int64_t>(index * sampling.step + sampling.offset, 0);
  const int64_t low = numerator / sampling.denominator;
  if (low >= extent - 1) return {extent - 1, extent - 1, 0};
  const auto remainder = static_cast<double>(numerator % sampling.denominator);
  return {low, remainder == 0 ? low : low + 1,
          remainder / static_cast<double>(sampling.denominator)};
}

Taps Taps::sliding(const Context& context, const Window& window, const Shape& input,
                   const Shape& output) {
  Taps result;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t extent = extent_of(input, axis);
    auto taps = lists_for(context, output[axis + 1], std::min(window.size[axis], extent));
    for (int64_t index = 0; index < output[axis + 1]; ++index) {
      const TapRange range = taps_within(window, axis, index, 0, extent);
      for (int64_t tap = range.first; tap < range.last; ++tap) {
        taps[index].push_back({tap, origin_of(window, axis, index) + tap * window.dilation[axis]});
      }
    }
    result.axes_[axis] = {window.size[axis], extent, std::move(taps)};
  }
  return result;
}

Taps Taps::transposed(const Context& context, const Window& window, const Shape& input,
                      const Shape& output) {
  Taps result;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t extent = extent_of(input, axis);
    auto taps = lists_for(context, output[axis + 1], std::min(window.size[axis], extent));
    for (int64_t index = extent - 1; index >= 0; --index) {
      const TapRange range = taps_within(window, axis, index, 0, output[axis + 1]);
      for (int64_t tap = range.first; tap < range.last; ++tap) {
        taps[origin_of(window, axis, index) + tap * window.dilation[axis]].push_back({tap, index});
      }
    }
    result.axes_[axis] = {window.size[axis], extent, std::move(taps)};
  }
  return result;
}

std::span<const Tap> Taps::at(const Context& context, int64_t position) {
  const auto& [outer, middle, inner] = axes_;
  const int64_t row = position / std::ssize(inner.taps);
  const auto& outer_taps = outer.taps[row / std::ssize(middle.taps)];
  const auto& middle_taps = middle.taps[row % std::ssize(middle.taps)];
  const auto& inner_taps = inner.taps[position % std::ssize(inner.taps)];
  context.require_room(outer_taps.size() * middle_taps.size() * inner_taps.size(), sizeof(Tap));
  current_.clear();
  for (const Tap& a : outer_taps) {
    for (const Tap& b : middle_taps) {
      for (const Tap& c : inner_taps) {
        current_.push_back(
            {(a.window * middle.window_extent + b.window) * inner.window_extent + c.window,
             (a.input * middle.input_extent + b.input) * inner.input_extent + c.input});
      }
    }
  }
  return current_;
}

}  // namespace ulna::op
