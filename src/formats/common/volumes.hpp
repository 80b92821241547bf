#pragma once

#include "base/function_ref.hpp"
#include "graph/term.hpp"

namespace ulna::lower {

/// Adds the convolution `op` of `x` by `weights`, with whatever bias and encoding it has.
using Convolve = FunctionRef<Term(const Op& op, Term x, Term weights)>;

/// `convolve(op, x, weights)`, for a `Conv` or a `TransposedConv`. Back ends are fastest on two
/// spatial axes, so one over three becomes one over a batch of planes, with the taps along the
/// depth as further channels. The sums have the same terms, so integer results don't change.
Term convolve_by_planes(Op op, Term x, Term weights, Convolve convolve);

}  // namespace ulna::lower
