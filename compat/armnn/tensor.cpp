#include <algorithm>
#include <ranges>

#include <armnn/TypesUtils.hpp>

#include "base/text.hpp"

// NOLINTBEGIN(readability-identifier-naming): as in the headers.
namespace armnn {

TensorShape::TensorShape(Dimensionality dimensionality) : dimensionality_(dimensionality) {
  if (dimensionality == Dimensionality::Scalar) rank_ = extents_[0] = 1;
}

TensorShape::TensorShape(unsigned rank, bool /*isSpecified*/) : rank_(rank) {
  if (rank == 0 || rank > MaxNumOfTensorDimensions) {
    throw InvalidArgumentException(
        ulna::text("a shape has 1 to {} axes, not {}", MaxNumOfTensorDimensions, rank));
  }
}

TensorShape::TensorShape(unsigned rank, const unsigned* extents, const bool* areSpecified)
    : TensorShape(rank) {
  if (extents == nullptr) throw InvalidArgumentException("a shape's extents are null");
  for (unsigned axis = 0; axis < rank; ++axis)
    extents_[axis] = areSpecified == nullptr || areSpecified[axis] ? extents[axis] : 0;
}

TensorShape::TensorShape(std::initializer_list<unsigned> extents,
                         std::initializer_list<bool> areSpecified) {
  if (extents.size() != areSpecified.size())
    throw InvalidArgumentException("a shape's two lists differ in length");
  *this = {static_cast<unsigned>(extents.size()), extents.begin(), areSpecified.begin()};
}

bool TensorShape::AreAllDimensionsSpecified() const {
  return rank_ > 0 && std::count(extents_.begin(), extents_.begin() + rank_, 0U) == 0;
}

unsigned TensorShape::checked(unsigned axis) const {
  if (axis >= rank_)
    throw InvalidArgumentException(ulna::text("a shape of {} axes has no axis {}", rank_, axis));
  return axis;
}

unsigned TensorShape::GetNumElements() const {
  unsigned count = rank_ > 0 ? 1 : 0;
  for (unsigned axis = 0; axis < rank_; ++axis) {
    if (__builtin_mul_overflow(count, extents_[axis], &count))
      throw InvalidArgumentException("the shape is too large");
  }
  return count;
}

unsigned TensorInfo::GetNumBytes() const {
  unsigned bytes = 0;
  if (__builtin_mul_overflow(GetNumElements(), GetDataTypeSize(type_), &bytes))
    throw InvalidArgumentException("the tensor is too large");
  return bytes;
}

bool TensorInfo::IsQuantized() const {
  return IsQuantizedType(type_);
}

bool TensorInfo::IsTypeSpaceMatch(const TensorInfo& other) const {
  return type_ == other.type_ &&
         (!IsQuantized() || (scales_ == other.scales_ && offset_ == other.offset_));
}

bool TensorInfo::operator==(const TensorInfo& other) const {
  return shape_ == other.shape_ && type_ == other.type_ && scales_ == other.scales_ &&
         offset_ == other.offset_ && axis_ == other.axis_ && constant_ == other.constant_;
}

PermutationVector::PermutationVector(const unsigned* places, unsigned count) {
  if (places != nullptr) places_.assign(places, places + count);
  const auto axes = std::views::iota(0U, std::min(count, MaxNumOfTensorDimensions));
  if (places_.size() != count || !std::ranges::is_permutation(places_, axes))
    throw InvalidArgumentException("a permutation must list each of up to 8 axes once");
}

unsigned PermutationVector::operator[](unsigned axis) const {
  if (axis >= GetSize())
    throw InvalidArgumentException(
        ulna::text("a permutation of {} has no axis {}", GetSize(), axis));
  return places_[axis];
}

bool PermutationVector::IsInverse(const PermutationVector& other) const {
  return GetSize() == other.GetSize() &&
         std::ranges::all_of(places_, [&](unsigned axis) { return places_[other[axis]] == axis; });
}

}  // namespace armnn
// NOLINTEND(readability-identifier-naming)
