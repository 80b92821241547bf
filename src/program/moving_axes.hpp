#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "program/environment.hpp"

namespace ulna {

/// An axis of what a stage is given, whose extent is traced as a symbol.
struct MovingAxis {
  Slot slot = Slot::none;
  /// If the slot holds a `KnownList`, this is the index of the element that stands for the axis.
  int axis = 0;
  /// Symbols are numbered in the order in which they first appear.
  size_t symbol = 0;

  auto operator<=>(const MovingAxis&) const = default;
};

using MovingAxes = std::vector<MovingAxis>;

/// Those that the file leaves to the caller, for an input of this rank.
Axes free_axes_of(const TensorSpec& spec, int rank);

/// The free axes of all that the slots hold. Those of equal extent share a symbol, so the sixty
/// caches of a language model need one. The names that a file gives its free extents are no guide,
/// because nothing holds an exporter to them.
MovingAxes find_moving_axes(const Environment& environment);

/// `axes` without those of the symbols whose bits are set.
MovingAxes without_symbols(MovingAxes axes, uint64_t symbols);

/// Sets `values` to that of each of `count` symbols. False if axes that share one disagree, or one
/// is missing. Allocates nothing once `values` has room.
bool read_symbols(const MovingAxes& axes, size_t count, const Environment& environment,
                  std::vector<int64_t>& values);

}  // namespace ulna
