#pragma once

#include <cstdint>

#include <ulna/tensor.hpp>

#include "base/function_ref.hpp"
#include "ops/shapes.hpp"

namespace ulna::op {

/// Visits the indices of a shape in order, and tracks where each falls under some strides.
class Cursor {
 public:
  Cursor(const Shape& shape, const Shape& strides)
      : shape_(shape), strides_(strides), index_(Shape::filled(shape.rank(), 0)) {}
  /// Tracks the elements of `operand`, as it is broadcast to `shape`.
  static Cursor broadcast(const Shape& operand, const Shape& shape) {
    return {shape, broadcast_strides(operand, shape)};
  }

  const Shape& index() const { return index_; }
  /// Gives the current offset, and moves on. After the last index, it starts again.
  int64_t next() {
    const int64_t current = offset_;
    for (int axis = shape_.rank() - 1; axis >= 0; --axis) {
      offset_ += strides_[axis];
      if (++index_[axis] < shape_[axis]) break;
      offset_ -= strides_[axis] * shape_[axis];
      index_[axis] = 0;
    }
    return current;
  }

 private:
  Shape shape_;
  Shape strides_;
  Shape index_;
  int64_t offset_ = 0;
};

/// The lines of a dense tensor that run along one axis.
struct Lines {
  Lines(const Shape& shape, int axis)
      : length(shape[axis]),
        stride(shape.elements(axis + 1, shape.rank())),
        count(shape.elements(0, axis) * stride) {}

  /// The flat index of element `index` of a line.
  int64_t at(int64_t line, int64_t index) const {
    return (line / stride * length + index) * stride + line % stride;
  }

  int64_t length;
  int64_t stride;
  int64_t count;
};

/// Evenly spaced elements of a tensor.
struct Run {
  int64_t first;
  int64_t step;
};

/// Covers `shape` in order with the longest runs that are evenly spaced under both sets of strides.
void for_each_run(const Shape& shape, const Shape& a_strides, const Shape& b_strides,
                  FunctionRef<void(int64_t length, Run a, Run b)> visit);

/// Copies a block of `shape` between the given places of two tensors with equal element sizes.
void copy_block(const Shape& shape, const Tensor& from, const ViewAddressing& source,
                const Tensor& to, const ViewAddressing& target);

}  // namespace ulna::op
