#include "ops/shapes.hpp"

#include "base/fail.hpp"
#include "ops/support/checks.hpp"

namespace ulna {

MovingView MovingView::of(const Op& op) {
  const Op fixed = op.moves() ? op.sample() : op;
  const op::View& view = *fixed.as<op::View>();
  if (!op.moves()) return {view.shape, view.axes, view.starts, view.steps};
  return {op.extents("shape"), view.axes, op.extents("starts"), view.steps};
}

MovingView::operator Op() const {
  Op op = op::View{shape.samples(), axes, starts.samples(), steps};
  if (!shape.moves() && !starts.moves()) return op;
  return op.with_extents("shape", shape).with_extents("starts", starts);
}

MovingWindow::MovingWindow(const Window& window)
    : size(window.size),
      stride(window.stride),
      dilation(window.dilation),
      pad_before(window.pad_before),
      pad_after(window.pad_after) {}

MovingWindow MovingWindow::of(const Op& op) {
  MovingWindow window = Window{op.extents("size"), op.extents("stride"), op.extents("dilation")};
  window.pad_before = op.extents("pad_before");
  window.pad_after = op.extents("pad_after");
  return window;
}

MovingWindow::operator Window() const {
  return {size, stride, dilation, pad_before, pad_after};
}

Op with_window(const Op& op, const MovingWindow& window) {
  return op.with_extents("size", window.size)
      .with_extents("stride", window.stride)
      .with_extents("dilation", window.dilation)
      .with_extents("pad_before", window.pad_before)
      .with_extents("pad_after", window.pad_after);
}

Op resize_to(ResizeKind kind, const MovingSampling& rows, const MovingSampling& columns,
             Rounding rounding) {
  return Op(op::Resize{.kind = kind, .rounding = rounding})
      .with_extents("size", {rows.size, columns.size})
      .with_extents("step", {rows.step, columns.step})
      .with_extents("offset", {rows.offset, columns.offset})
      .with_extents("denominator", {rows.denominator, columns.denominator});
}

Op pad_by(const Extents& before, const Extents& after) {
  return Op(op::Pad{}).with_extents("before", before).with_extents("after", after);
}

Op reshape_to(const Extents& shape) {
  const Op op = op::Reshape{shape.samples()};
  return shape.moves() ? op.with_extents("shape", shape) : op;
}

Extents batch_of(const Extents& matrices) {
  return Extents(std::span(matrices.begin(), matrices.end() - 2));
}

Extents broadcast_shapes(const Extents& a, const Extents& b) {
  Extents result = a.rank() >= b.rank() ? a : b;
  const Extents& shorter = a.rank() >= b.rank() ? b : a;
  const int skipped = result.rank() - shorter.rank();
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    Extent& extent = result[skipped + axis];
    if (extent == 1) extent = shorter[axis];
    check_model(shorter[axis] == 1 || shorter[axis] == extent,
                "shapes {} and {} can't be broadcast together", a, b);
  }
  return result;
}

Shape broadcast_strides(const Shape& shape, const Shape& target) {
  const Shape dense = dense_strides(shape);
  const int skipped = target.rank() - shape.rank();
  Shape strides = Shape::filled(target.rank(), 0);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1) strides[skipped + axis] = dense[axis];
  }
  return strides;
}

Extents reduced_shape(Extents shape, Axes axes) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes.contains(axis)) shape[axis] = 1;
  }
  return shape;
}

Shape batch_of(const Shape& matrices) {
  return Shape(std::span(matrices.begin(), matrices.end() - 2));
}

MovingView transposition(const Extents& input, const Shape& axes) {
  op::check_permutation(axes, input);
  const int rank = input.rank();
  MovingView view{input, axes, Shape::filled(rank, 0), Shape::filled(rank, 1)};
  for (int axis = 0; axis < rank; ++axis) view.shape[axis] = input[static_cast<int>(axes[axis])];
  return view;
}

bool is_transposition(const MovingView& view, const Extents& input) {
  for (int axis = 0; axis < input.rank(); ++axis) {
    const Extent extent = input[static_cast<int>(view.axes[axis])];
    if (view.shape[axis] != extent || (extent > 1 && view.steps[axis] != 1)) return false;
  }
  return true;
}

bool keeps_order(const MovingView& view, const Extents& input) {
  int64_t previous = -1;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (view.shape[axis] == 1) continue;
    if (view.axes[axis] < previous) return false;
    previous = view.axes[axis];
  }
  return is_transposition(view, input);
}

ViewAddressing addressing_of(const op::View& view, const Shape& input) {
  const Shape dense = dense_strides(input);
  ViewAddressing addressing{0, Shape::filled(input.rank(), 0)};
  for (int axis = 0; axis < input.rank(); ++axis) {
    // A start or step that is never used was not checked, and may be anything.
    const int64_t stride = dense[static_cast<int>(view.axes[axis])];
    if (view.shape[axis] > 0) addressing.offset += view.starts[axis] * stride;
    if (view.shape[axis] > 1) addressing.strides[axis] = view.steps[axis] * stride;
  }
  return addressing;
}

}  // namespace ulna
