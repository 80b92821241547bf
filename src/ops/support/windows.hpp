#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include <ulna/backend/context.hpp>
#include <ulna/backend/ops/resampling.hpp>

#include "ops/shapes.hpp"
#include "ops/support/checks.hpp"

namespace ulna::op {

/// Every measure of a window fits an int32, so that products of two can't overflow.
inline constexpr int64_t max_measure = std::numeric_limits<int32_t>::max();

void check_measures(std::string_view name, const Extents& list, int count, int64_t least);
/// The operator's window over its first input. Its struct has only the `sample` of any padding that
/// moves.
MovingWindow checked_window(const Window& sample, const Inputs& in, int64_t least_padding);
/// The input's shape, with the number of places that the window takes along each spatial axis.
Extents slide(const Window& sample, const Inputs& in);

/// A place in a window that falls on the input. Both are flat indices over the spatial axes.
struct Tap {
  int64_t window;
  int64_t input;
};

/// Which taps meet at each position of an operator's output.
class Taps {
 public:
  enum class Direction : uint8_t { sliding, transposed };

  /// The shapes are [N, spatial..., C].
  Taps(const Context& context, const Window& window, const Shape& input, const Shape& output,
       Direction direction = Direction::sliding);

  /// In the order of the window. The result lasts until the next call.
  std::span<const Tap> at(const Context& context, int64_t position);

 private:
  struct Axis {
    int64_t window_extent = 1;
    int64_t input_extent = 1;
    /// For each index of the output.
    std::vector<std::vector<Tap>> taps{{{0, 0}}};
  };

  /// A window of rank 2 leaves the last as it is.
  std::array<Axis, 3> axes_;
  std::vector<Tap> current_;
};

/// The taps from `first` up to, but not including, `last`.
struct TapRange {
  int64_t first;
  int64_t last;
};

/// Along one axis of the window at output index `index`, the taps that fall on input indices from
/// `begin` up to, but not including, `end`.
TapRange taps_within(const Window& window, int axis, int64_t index, int64_t begin, int64_t end);

/// An input position: `fraction` of the way from `low` to `high`.
struct Sample {
  int64_t low;
  int64_t high;
  double fraction;
};

/// Where a resize reads for output index `index`.
Sample sample_at(const Sampling& sampling, int64_t index, int64_t extent);

}  // namespace ulna::op
