#include "ops/shapes.hpp"

#include "base/fail.hpp"
#include "ops/support/checks.hpp"

namespace ulna {

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  const Shape& shorter = a.rank() >= b.rank() ? b : a;
  const int skipped = result.rank() - shorter.rank();
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& extent = result[skipped + axis];
    if (extent == 1) extent = shorter[axis];
    check_model(shorter[axis] == extent || shorter[axis] == 1,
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

Shape reduced_shape(Shape shape, Axes axes) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes.contains(axis)) shape[axis] = 1;
  }
  return shape;
}

Shape batch_of(const Shape& matrices) {
  return Shape(std::span(matrices.begin(), matrices.end() - 2));
}

op::View transposition(const Shape& input, const Shape& axes) {
  op::check_permutation(axes, input);
  const int rank = input.rank();
  op::View view{input, axes, Shape::filled(rank, 0), Shape::filled(rank, 1)};
  for (int axis = 0; axis < rank; ++axis) view.shape[axis] = input[static_cast<int>(axes[axis])];
  return view;
}

bool is_transposition(const op::View& view, const Shape& input) {
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t extent = input[static_cast<int>(view.axes[axis])];
    if (view.shape[axis] != extent || (extent > 1 && view.steps[axis] != 1)) return false;
  }
  return true;
}

bool keeps_order(const op::View& view, const Shape& input) {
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
