#pragma once

#include <cmath>

#include "graph/graph.hpp"

namespace ulna {

/// The range of a constant's absolute values. A NaN counts as infinite.
struct Magnitudes {
  double least = HUGE_VAL;
  double greatest = 0;
};

/// For the rewrites that only some constants allow. The plan for the next shape gets the same
/// answer without reading or folding the constant again.
Magnitudes magnitudes_of(const Context& context, const Value& constant);

inline bool is_finite_constant(const Context& context, const Value& value) {
  return value.constant && magnitudes_of(context, value).greatest < HUGE_VAL;
}

}  // namespace ulna
