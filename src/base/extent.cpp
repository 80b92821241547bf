#include "base/extent.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/symbols.hpp"

namespace ulna {

int64_t Extent::at(FormulaValues values) const {
  return moves() ? values[formula_->index] : sample_;
}

int32_t Extent::formula_index() const {
  return moves() ? formula_->index : -1;
}

void Extent::refuse_to_move() const {
  throw MustBeFixed{formula_->symbols};
}

Extent Extent::combine_moving(Operation operation, Extent a, Extent b) {
  return (a.moves() ? a : b).formula_->owner->combine(operation, a, b);
}

Extent Extent::call(const Function& function, Extent a, Extent b) {
  if (!a.moves() && !b.moves()) return function(a.sample_, b.sample_);
  return (a.moves() ? a : b).formula_->owner->call(function, a, b);
}

bool Extent::moving_less(Extent a, Extent b) {
  if (a.moves() && b.moves()) return less(a - b, 0);
  const bool is_less = a.sample_ < b.sample_;
  if (a.moves()) {
    is_less ? a.formula_->at_most(b.sample_ - 1) : a.formula_->at_least(b.sample_);
  } else {
    is_less ? b.formula_->at_least(a.sample_ + 1) : b.formula_->at_most(a.sample_);
  }
  return is_less;
}

bool Extent::moving_equal(Extent a, Extent b) {
  if (a.moves() && b.moves()) return equal(a - b, 0);
  Formula& formula = *(a.moves() ? a : b).formula_;
  const int64_t number = (a.moves() ? b : a).sample_;
  if (a.sample_ != b.sample_) {
    formula.exclude(number);
    return false;
  }
  // Nothing would be left to move, and a plan that knows the number is a better one.
  if (formula.decides_its_symbol) throw MustBeFixed{formula.symbols, false};
  formula.at_least(number);
  formula.at_most(number);
  return true;
}

Extents::Extents(std::span<const Extent> extents) {
  check_rank_limit(extents.size());
  rank_ = static_cast<int>(extents.size());
  std::ranges::copy(extents, extents_.begin());
}

Extents::Extents(const Shape& shape) : rank_(shape.rank()) {
  std::copy(shape.begin(), shape.end(), extents_.begin());
}

Extents Extents::filled(int rank, Extent extent) {
  check_rank_limit(rank);
  Extents all;
  all.rank_ = rank;
  all.extents_.fill(extent);
  return all;
}

Extents::operator Shape() const {
  Shape shape = Shape::filled(rank_, 0);
  std::copy(begin(), end(), shape.begin());
  return shape;
}

void Extents::insert(int axis, Extent extent) {
  check_rank_limit(rank_ + 1);
  check_argument(axis >= 0 && axis <= rank_, "{} has no place for an axis {}", *this, axis);
  std::copy_backward(begin() + axis, end(), end() + 1);
  extents_[axis] = extent;
  ++rank_;
}

void Extents::erase(int axis) {
  check_argument(axis >= 0 && axis < rank_, "{} has no axis {}", *this, axis);
  std::copy(begin() + axis + 1, end(), begin() + axis);
  --rank_;
}

Extent Extents::elements(int first, int last) const {
  Extent product = 1;
  for (int axis = first; axis < last; ++axis) {
    check_argument(extents_[axis] >= 0, "shape {} has a negative or free extent", *this);
    product *= extents_[axis];
  }
  return product;
}

bool Extents::moves() const {
  return std::ranges::any_of(*this, &Extent::moves);
}

Shape Extents::samples() const {
  Shape shape = Shape::filled(rank_, 0);
  std::ranges::transform(*this, shape.begin(), &Extent::sample);
  return shape;
}

Shape Extents::at(FormulaValues values) const {
  Shape shape = Shape::filled(rank_, 0);
  for (int axis = 0; axis < rank_; ++axis) shape[axis] = extents_[axis].at(values);
  return shape;
}

// One difference settles it, so only that is guarded. Any likeness elsewhere may be chance.
bool Extents::equals(const Extents& other) const {
  if (rank_ != other.rank_) return false;
  int differing = -1;
  for (int axis = 0; axis < rank_; ++axis) {
    if (extents_[axis].sample() == other[axis].sample()) continue;
    if (!extents_[axis].moves() && !other[axis].moves()) return false;
    differing = axis;
  }
  if (differing >= 0) return extents_[differing] == other[differing];
  return std::equal(begin(), end(), other.begin());
}

}  // namespace ulna
