#pragma once

#include <ulna/backend/ops/movement.hpp>

namespace ulna {

/// The shape that `a` and `b` broadcast to. Throws `invalid_model` if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// The element strides with which `shape` is read when broadcast to `target`: 0 where it repeats.
Shape broadcast_strides(const Shape& shape, const Shape& target);

/// `shape`, with an extent of 1 along each of `axes`.
Shape reduced_shape(Shape shape, Axes axes);

/// All but the last two axes.
Shape batch_of(const Shape& matrices);

/// The view that reorders the axes of `input`, so that output axis `i` is input axis `axes[i]`.
op::View transposition(const Shape& input, const Shape& axes);

/// Whether `view` only reorders the axes of `input`.
bool is_transposition(const op::View& view, const Shape& input);

/// Whether `view` gives all the elements of `input` in their order, as a `Reshape` would.
bool keeps_order(const op::View& view, const Shape& input);

/// A view as addresses: element `index` is at `offset + dot(index, strides)` of its dense input.
struct ViewAddressing {
  int64_t offset = 0;
  Shape strides;
};
ViewAddressing addressing_of(const op::View& view, const Shape& input);

}  // namespace ulna
