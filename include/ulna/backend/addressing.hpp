#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <ulna/export.hpp>
#include <ulna/shape.hpp>

// Where the elements of a dense tensor lie, and how many tiles cover them.

namespace ulna {
namespace op {
struct View;
}

/// For `a >= 0` and `b > 0`.
template <std::integral T>
constexpr T ceil_div(T a, std::type_identity_t<T> b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

template <std::integral T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// The distance between neighbours along each axis of a dense tensor, in units of `element`.
inline Shape dense_strides(const Shape& shape, int64_t element = 1) {
  Shape strides = shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = element;
    element *= shape[axis];
  }
  return strides;
}

/// The element strides with which `shape` is read when broadcast to `target`: 0 where it repeats.
ULNA_API Shape broadcast_strides(const Shape& shape, const Shape& target);

/// All but the last two axes.
ULNA_API Shape batch_of(const Shape& matrices);

/// A view as addresses: element `index` is at `offset + dot(index, strides)` of its dense input.
struct ViewAddressing {
  int64_t offset = 0;
  Shape strides;
};
ULNA_API ViewAddressing addressing_of(const op::View& view, const Shape& input);

}  // namespace ulna
