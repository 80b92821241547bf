#pragma once

#include <cstdint>
#include <string_view>

#include "graph/builder.hpp"

// TOSA REQUIREs some operands and results to be in a range, and leaves the outcome open if they are
// not. Here that is an error. Host code checks whatever can't be proved at load.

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
Range range_of(const Builder& b, ValueId x);
/// What a sum, difference or product of int32 values can be.
Range range_of(BinaryKind kind, const Range& x, const Range& y);

/// Throws unless `value` is `allowed`. `role` is what the message calls it, such as "shift".
void check_within(int64_t value, const Range& allowed, std::string_view role);

/// `x` as `type`, with each of its elements checked. `role` is a literal.
ValueId within(Builder& b, ValueId x, const Range& allowed, std::string_view role, DataType type);

/// An int32 sum, difference or quotient, which must not overflow.
ValueId without_overflow(Builder& b, BinaryKind kind, ValueId x, ValueId y);

}  // namespace ulna::tosa
