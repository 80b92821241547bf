#pragma once

#include "graph/term.hpp"

// Lp norms of floats. Each keeps the axes that it is taken along.

namespace ulna::onnx {

/// The norm as its formula has it. Its powers may overflow or vanish, though it would not itself.
Term plain_norm(Term x, Axes axes, int64_t order);

/// What to divide `x` by so that its powers do neither: its greatest magnitude, or 1 if that is 0
/// or isn't finite.
Term unit_of(Term x, Axes axes);

/// The norm, wherever that can be represented.
Term norm(Term x, Axes axes, int64_t order);

}  // namespace ulna::onnx
