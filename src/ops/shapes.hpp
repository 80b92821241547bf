#pragma once

#include <ulna/backend/addressing.hpp>
#include <ulna/backend/ops/movement.hpp>

namespace ulna {

/// The shape that `a` and `b` broadcast to. Throws `invalid_model` if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// `shape`, with an extent of 1 along each of `axes`.
Shape reduced_shape(Shape shape, Axes axes);

/// The view that reorders the axes of `input`, so that output axis `i` is input axis `axes[i]`.
op::View transposition(const Shape& input, const Shape& axes);

/// Whether `view` only reorders the axes of `input`.
bool is_transposition(const op::View& view, const Shape& input);

/// Whether `view` gives all the elements of `input` in their order, as a `Reshape` would.
bool keeps_order(const op::View& view, const Shape& input);

}  // namespace ulna
