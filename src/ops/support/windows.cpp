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

}  // namespace

void check_measures(std::string_view name, const Extents& list, int count, int64_t least) {
  check_model(list.rank() == count, "{} {} should have {} entries", name, list, count);
  for (const Extent entry : list) {
    check_model(entry >= least && entry <= max_measure, "{} {} should have entries from {} to {}",
                name, list, least, max_measure);
  }
}

MovingWindow checked_window(const Window& sample, const Inputs& in, int64_t least_padding) {
  MovingWindow window = sample;
  window.pad_before = in.attribute("pad_before", sample.pad_before);
  window.pad_after = in.attribute("pad_after", sample.pad_after);
  const int rank = window.rank();
  check_supported(rank == 2 || rank == 3, "is not implemented for {} spatial axes", rank);
  check_rank(in[0], rank + 2);
  check_measures("window", window.size, rank, 1);
  check_measures("stride", window.stride, rank, 1);
  check_measures("dilation", window.dilation, rank, 1);
  check_measures("padding", window.pad_before, rank, least_padding);
  check_measures("padding", window.pad_after, rank, least_padding);
  for (int axis = 0; axis < rank; ++axis) {
    check_model(window.reach(axis) <= max_measure, "window {} with dilation {} is too large",
                window.size, window.dilation);
  }
  return window;
}

Extents slide(const Window& sample, const Inputs& in) {
  const MovingWindow window = checked_window(sample, in, 0);
  Extents shape = in[0].shape;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Extent padded = shape[axis + 1] + (window.pad_before[axis] + window.pad_after[axis]);
    check_model(padded >= window.reach(axis),
                "{} is smaller than window {} with dilation {}, even when padded", in[0],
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

Taps::Taps(const Context& context, const Window& window, const Shape& input, const Shape& output,
           Direction direction) {
  const bool transposed = direction == Direction::transposed;
  for (int axis = 0; axis < window.rank(); ++axis) {
    // No tap falls on an empty input, whose other extents may be too vast to walk.
    const int64_t extent = input.elements() == 0 ? 0 : input[axis + 1];
    const int64_t positions = output[axis + 1];
    const int64_t most_taps = std::min(window.size[axis], extent);
    context.require_room(positions, sizeof(std::vector<Tap>) + most_taps * sizeof(Tap));
    std::vector<std::vector<Tap>> taps(positions);
    // A transposed window steps along the input and falls on the output. Going backwards keeps each
    // list in the window's order.
    for (int64_t index = transposed ? extent : positions; index-- > 0;) {
      const TapRange range = taps_within(window, axis, index, 0, transposed ? positions : extent);
      for (int64_t tap = range.first; tap < range.last; ++tap) {
        const int64_t place = origin_of(window, axis, index) + tap * window.dilation[axis];
        taps[transposed ? place : index].push_back({tap, transposed ? index : place});
      }
    }
    axes_[axis] = {window.size[axis], extent, std::move(taps)};
  }
}

std::span<const Tap> Taps::at(const Context& context, int64_t position) {
  const auto& [outer, middle, inner] = axes_;
  const int64_t row = position / std::ssize(inner.taps);
  const auto& outer_taps = outer.taps[row / std::ssize(middle.taps)];
  const auto& middle_taps = middle.taps[row % std::ssize(middle.taps)];
  const auto& inner_taps = inner.taps[position % std::ssize(inner.taps)];
  context.require_room(uint64_t{outer_taps.size()} * middle_taps.size() * inner_taps.size(),
                       sizeof(Tap));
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
