#pragma once

#include <cstdint>

#include "graph/term.hpp"

// TOSA REQUIREs some operands and results to be in a range, and leaves the outcome open if they are
// not. Here that is an error. A node checks whatever can't be proved at load.

namespace ulna::tosa {

struct Range {
  int64_t least;
  int64_t most;

  bool contains(int64_t value) const { return value >= least && value <= most; }
  bool contains(const Range& other) const { return contains(other.least) && contains(other.most); }
};

inline constexpr Range int32_range{INT32_MIN, INT32_MAX};
inline constexpr Range int48_range{-(int64_t{1} << 47), (int64_t{1} << 47) - 1};

/// What is known at load of a tensor's values.
Range range_of(Term x);
/// What a sum, difference or product of int32 values can be.
Range range_of(BinaryKind kind, const Range& x, const Range& y);

using Role = op::CheckRange::Role;

/// For the result of a node that checks its input. That of a constant is computed now, so that any
/// error comes at load.
Term checked_early(Term result);

/// `x` as `type`, with each of its elements checked.
Term within(Term x, const Range& allowed, Role role, DataType type);

/// An int32 sum, difference or quotient, which must not overflow.
Term without_overflow(BinaryKind kind, Term x, Term y);

}  // namespace ulna::tosa
