#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "program/environment.hpp"

namespace ulna {

/// An axis of one of a program's inputs, whose extent is traced as a symbol.
struct MovingAxis {
  Slot slot = Slot::none;
  int axis = 0;
  /// Symbols are numbered in the order in which they first appear.
  size_t symbol = 0;

  auto operator<=>(const MovingAxis&) const = default;
};

using MovingAxes = std::vector<MovingAxis>;

/// The free axes of the inputs, at the start of a run. Those of equal extent share a symbol, so the
/// sixty caches of a language model need one. The names that a file gives its free extents are no
/// guide, because nothing holds an exporter to them.
MovingAxes find_moving_axes(const Program& program, const Environment& environment);

/// `axes` without those of the symbols whose bits are set.
MovingAxes without_symbols(MovingAxes axes, uint64_t symbols);

/// Sets `values` to that of each of `count` symbols. False if axes that share one disagree, or one
/// is missing. Allocates nothing once `values` has room.
bool read_symbols(const MovingAxes& axes, size_t count, const Environment& environment,
                  std::vector<int64_t>& values);

}  // namespace ulna
