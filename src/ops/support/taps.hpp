#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include <ulna/backend/ops/resampling.hpp>

#include "base/fail.hpp"

// What every way of computing `Interpolate` and `Warp` shares.
namespace ulna::op {

inline void check_taps(std::span<const int64_t> indices, int64_t extent) {
  const auto found = std::ranges::find_if(indices, [=](int64_t i) { return i < 0 || i >= extent; });
  if (found == indices.end()) return;
  fail(ErrorKind::invalid_argument, "index {} is out of range for an axis of {}", *found, extent);
}

/// Along each axis.
inline int taps_of(Warp::Filter filter) {
  return filter == Warp::Filter::nearest ? 1 : filter == Warp::Filter::linear ? 2 : 4;
}

/// One spatial axis of a warp's image.
struct WarpAxis {
  WarpAxis(const Warp& op, int64_t extent) {
    const auto pixels = static_cast<double>(extent);
    const bool by_edges = op.coordinates == Warp::Coordinates::edges;
    if (op.coordinates != Warp::Coordinates::pixels) {
      shift = 1;
      factor = by_edges ? pixels : pixels - 1;
      margin = by_edges ? 1 : 0;
    }
    mirror = 2 * (pixels - 1) + margin;
    period = std::max(mirror + margin, 1.0);
  }

  /// Coordinate `x` stands for pixel `((x + shift) * factor - margin) / 2`.
  double shift = 0;
  double factor = 2;
  double margin = 0;
  /// Pixels `i` and `mirror - i` reflect each other, and the pattern repeats every `period`.
  double mirror = 0;
  double period = 1;
};

}  // namespace ulna::op
