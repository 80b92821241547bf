#pragma once

#include <cstdint>

#include "graph/term.hpp"

// Lowerings that make or consume indices. Axes are checked, and may be negative.

namespace ulna::lower {

/// `0, 1, ..., count - 1`, which is a constant unless `count` moves.
Term iota(Builder& b, DataType type, Extent count);

/// The core counts a negative index from the end. For a format that doesn't, this makes it fail.
Term forbid_negative(Term indices);

/// From `start` up to `limit` in steps of `delta`, which are one-element constants of one type.
/// Integer ends need only be known.
Term range(Term start, Term limit, Term delta);
/// The same for floats, in two parts. Only `delta` need be constant. The length is an int64.
Term range_length(Term start, Term limit, Term delta);
Term real_range(Term start, Extent length, Term delta);

/// Inserts an axis of `depth`, which holds `on` at each index and `off` elsewhere. An index that
/// is negative or too large selects nothing.
Term one_hot(Term indices, Extent depth, int64_t axis, Term on, Term off);

struct ArgExtremum {
  bool greatest = true;
  bool keep_axis = false;
  /// Of equal values, take the last instead of the first.
  bool last = false;
};

/// The int64 position of the greatest or least element along `axis`.
Term arg_extremum(Term x, int64_t axis, const ArgExtremum& options);

/// For `TracedNode::set_trimmed_output`, along axis 0.
struct PaddedList {
  Term places;
  Term count;
};

/// The int64 places of the elements that aren't zero, in order, as if `x` were flat. Trimmed before
/// they are used, they cost time only in proportion to their count.
PaddedList find_nonzero(Term x);

/// A matrix of the coordinates in `shape` of such places. Those of each place run along `axis`.
Term coordinates_of(Term places, const Extents& shape, int axis);

}  // namespace ulna::lower
