#pragma once

#include <cstdint>

#include <ulna/backend/ops.hpp>
#include <ulna/tensor.hpp>

#include "base/extent.hpp"

// Where the default integer formulas of docs/numerics.md are provably within half a step of the
// real result before they round, and so within one step of any other faithful rounding of it.

namespace ulna {

/// The farthest that a stored value can be from its zero point.
double reach_of(const Encoding& encoding);

/// For a quantised add, subtract or multiply.
bool is_precise(BinaryKind kind, const Encoding& a, const Encoding& b, const Encoding& result);

/// For a quantised softmax over lines of `length`.
bool is_precise_softmax(Extent length, const Encoding& result);

}  // namespace ulna
