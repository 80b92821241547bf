#include <cstring>

#include <armnnUtils/Permute.hpp>

// NOLINTBEGIN(readability-identifier-naming): as in the header.
namespace armnnUtils {
namespace {

using armnn::PermutationVector;
using armnn::TensorInfo;
using armnn::TensorShape;

PermutationVector inverse(const PermutationVector& axes) {
  std::vector<unsigned> others(axes.GetSize());
  for (unsigned axis = 0; axis < others.size(); ++axis) others[axes[axis]] = axis;
  return {others.data(), axes.GetSize()};
}

}  // namespace

TensorShape Permuted(const TensorShape& shape, const PermutationVector& places) {
  if (shape.GetNumDimensions() != places.GetSize())
    throw armnn::InvalidArgumentException("the permutation doesn't suit the shape");
  TensorShape result = shape;
  for (unsigned axis = 0; axis < places.GetSize(); ++axis) result[places[axis]] = shape[axis];
  return result;
}

TensorInfo Permuted(const TensorInfo& info, const PermutationVector& places) {
  TensorInfo result = info;
  result.SetShape(Permuted(info.GetShape(), places));
  if (const auto axis = info.GetQuantizationDim()) result.SetQuantizationDim(places[axis.value()]);
  return result;
}

void Permute(const TensorShape& shape, const PermutationVector& places, const void* from, void* to,
             size_t elementBytes) {
  Transpose(Permuted(shape, inverse(places)), inverse(places), from, to, elementBytes);
}

TensorShape TransposeTensorShape(const TensorShape& shape, const PermutationVector& sources) {
  return Permuted(shape, inverse(sources));
}

TensorInfo TransposeTensorShape(const TensorInfo& info, const PermutationVector& sources) {
  return Permuted(info, inverse(sources));
}

void Transpose(const TensorShape& shape, const PermutationVector& sources, const void* from,
               void* to, size_t elementBytes) {
  if (from == nullptr || to == nullptr) throw armnn::InvalidArgumentException("the memory is null");
  const TensorShape result = TransposeTensorShape(shape, sources);
  std::array<size_t, armnn::MaxNumOfTensorDimensions> strides{};
  size_t bytes = elementBytes;
  for (unsigned axis = shape.GetNumDimensions(); axis-- > 0; bytes *= shape[axis])
    strides[axis] = bytes;

  std::array<unsigned, armnn::MaxNumOfTensorDimensions> indices{};
  const auto* source = static_cast<const std::byte*>(from);
  for (size_t place = 0; place < bytes; place += elementBytes) {
    std::memcpy(static_cast<std::byte*>(to) + place, source, elementBytes);
    for (unsigned axis = result.GetNumDimensions(); axis-- > 0;) {
      if (++indices[axis] < result[axis]) {
        source += strides[sources[axis]];
        break;
      }
      source -= (std::exchange(indices[axis], 0) - 1) * strides[sources[axis]];
    }
  }
}

}  // namespace armnnUtils
// NOLINTEND(readability-identifier-naming)
