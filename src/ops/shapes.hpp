#pragma once

#include <ulna/backend/addressing.hpp>
#include <ulna/backend/ops/movement.hpp>
#include <ulna/backend/ops/resampling.hpp>

#include "ops/op.hpp"

namespace ulna {

/// An `op::View` whose extents and starts may move.
struct MovingView {
  /// `op` must be a view.
  static MovingView of(const Op& op);
  operator Op() const;  // NOLINT(google-explicit-constructor)

  Extents shape;
  Shape axes;
  Extents starts;
  Shape steps;
};

/// A `Window` whose padding may move, as that which keeps an image's size does under a stride.
struct MovingWindow {
  MovingWindow(const Window& window);  // NOLINT(google-explicit-constructor)
  /// `op` must have a window.
  static MovingWindow of(const Op& op);
  operator Window() const;  // NOLINT(google-explicit-constructor)

  int rank() const { return size.rank(); }
  int64_t reach(int axis) const { return (size[axis] - 1) * dilation[axis] + 1; }

  Shape size;
  Shape stride;
  Shape dilation;
  Extents pad_before;
  Extents pad_after;
};

/// `op`, with `window` in place of its own.
Op with_window(const Op& op, const MovingWindow& window);

/// A `Sampling` that may move.
struct MovingSampling {
  Extent size = 1;
  Extent step = 1;
  Extent offset = 0;
  Extent denominator = 1;
};

/// An `op::Resize`, which may move.
Op resize_to(ResizeKind kind, const MovingSampling& rows, const MovingSampling& columns,
             Rounding rounding = Rounding::nearest_even);

/// An `op::Pad`, which may move.
Op pad_by(const Extents& before, const Extents& after);

/// An `op::Reshape`, which may move.
Op reshape_to(const Extents& shape);

/// All but the last two axes.
Extents batch_of(const Extents& matrices);

/// The shape that `a` and `b` broadcast to. Throws `invalid_model` if there is none.
Extents broadcast_shapes(const Extents& a, const Extents& b);

/// `shape`, with an extent of 1 along each of `axes`.
Extents reduced_shape(Extents shape, Axes axes);

/// The view that reorders the axes of `input`, so that output axis `i` is input axis `axes[i]`.
MovingView transposition(const Extents& input, const Shape& axes);

/// Whether `view` only reorders the axes of `input`.
bool is_transposition(const MovingView& view, const Extents& input);

/// Whether `view` gives all the elements of `input` in their order, as a `Reshape` would.
bool keeps_order(const MovingView& view, const Extents& input);

}  // namespace ulna
