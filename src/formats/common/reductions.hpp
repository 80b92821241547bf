#pragma once

#include <cstdint>

#include "graph/term.hpp"

// Lowerings that combine elements along axes.

namespace ulna::lower {

/// `x / (bias + alpha * sum) ^ beta`, where `sum` adds the squares from `before` places earlier
/// along `axis` to `after` places later.
struct LocalResponse {
  int64_t axis = -1;
  int64_t before = 0;
  int64_t after = 0;
  double bias = 1;
  double alpha = 1;
  double beta = 1;
};

Term normalize_locally(Term x, const LocalResponse& response);

// Lp norms of floats. Each keeps the axes that it is taken along.

/// The norm as its formula has it. Its powers may overflow or vanish, though it would not itself.
Term plain_norm(Term x, Axes axes, int64_t order);

/// What to divide `x` by so that its powers do neither: its greatest magnitude, or 1 if that is 0
/// or isn't finite.
Term unit_of(Term x, Axes axes);

/// The norm, wherever that can be represented.
Term norm(Term x, Axes axes, int64_t order);

}  // namespace ulna::lower
