#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "program/environment.hpp"

namespace ulna {

/// An axis of what a stage is given, whose extent is traced as a symbol.
struct MovingAxis {
  Slot slot = Slot::none;
  int axis = 0;
  /// Symbols are numbered in the order in which they first appear.
  size_t symbol = 0;
  /// Whether the slot holds a list, and `axis` is the index of an element that stands for an
  /// extent.
  bool is_element = false;

  auto operator<=>(const MovingAxis&) const = default;
};

using MovingAxes = std::vector<MovingAxis>;

/// What may move in one trace. By default, nothing does.
struct Freedom {
  MovingAxes axes{};
  /// A bit for each symbol that must be a plain number. After those of `axes` come the integers
  /// that the run has found, and that a shape depends on, in the order in which they are met.
  uint64_t fixed = ~uint64_t{0};
  /// As `TracedNode::is_guess`.
  bool is_guess = false;
  /// Whether a large graph is better than several stages, as it is for saving.
  bool wants_one_graph = false;
  /// The trace sets this if it has used any symbol.
  bool is_used = false;
};

/// Those that the file leaves to the caller, for an input of this rank.
Axes free_axes_of(const TensorSpec& spec, int rank);

/// The free axes of all that the slots hold. Those of equal extent share a symbol, so the sixty
/// caches of a language model need one. The names that a file gives its free extents are no guide,
/// because nothing holds an exporter to them.
MovingAxes find_moving_axes(const Environment& environment);

/// An element of a `KnownList`, or of a tensor of int32 or int64. Nothing if there is no such.
std::optional<int64_t> element_of(const Binding& binding, int index);

/// Sets `values` to that of each of `count` symbols. False if axes that share one disagree, or one
/// is missing. Allocates nothing once `values` has room.
bool read_symbols(const MovingAxes& axes, size_t count, const Environment& environment,
                  std::vector<int64_t>& values);

}  // namespace ulna
