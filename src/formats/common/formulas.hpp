#pragma once

#include "graph/term.hpp"

// Functions of floats that several formats have, and the core lacks.

namespace ulna::lower {

// The plain formulas for these would lose their digits, or overflow.

Term log1p(Term x);
Term expm1(Term x);
/// `log(exp(a) + exp(b))`.
Term log_add_exp(Term a, Term b);

/// The real signal [..., `length`, 1] whose spectrum begins with `half` [..., any, 2].
Term inverse_real_fourier(Term half, Extent length);

}  // namespace ulna::lower
