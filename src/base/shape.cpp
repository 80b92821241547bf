#include <ulna/shape.hpp>

#include "base/arithmetic.hpp"
#include "base/extent.hpp"
#include "base/fail.hpp"

namespace ulna {

void check_rank_limit(size_t rank) {
  check_supported(rank <= Shape::max_rank, "a tensor has {} axes, and Ulna allows at most {}", rank,
                  Shape::max_rank);
}

Shape::Shape(std::span<const int64_t> extents) : rank_(static_cast<int>(extents.size())) {
  check_rank_limit(extents.size());
  std::copy(extents.begin(), extents.end(), extents_.begin());
}

Shape Shape::filled(int rank, int64_t extent) {
  check_rank_limit(rank);
  Shape shape;
  shape.rank_ = rank;
  shape.extents_.fill(extent);
  return shape;
}

void Shape::insert(int axis, int64_t extent) {
  check_rank_limit(rank_ + 1);
  check_argument(axis >= 0 && axis <= rank_, "{} has no place for an axis {}", *this, axis);
  std::copy_backward(begin() + axis, end(), end() + 1);
  extents_[axis] = extent;
  ++rank_;
}

void Shape::erase(int axis) {
  check_argument(axis >= 0 && axis < rank_, "{} has no axis {}", *this, axis);
  std::copy(begin() + axis + 1, end(), begin() + axis);
  --rank_;
}

int64_t Shape::elements(int first, int last) const {
  int64_t product = 1;
  for (int axis = first; axis < last; ++axis) {
    check_argument(extents_[axis] >= 0, "shape {} has a negative or free extent", *this);
    product = checked_mul(product, extents_[axis]);
  }
  return product;
}

std::string to_string(const Shape& shape) {
  std::string extents;
  for (const int64_t extent : shape) {
    if (!extents.empty()) extents += ',';
    extents += extent == free_extent ? "?" : std::to_string(extent);
  }
  return '[' + extents + ']';
}

}  // namespace ulna
