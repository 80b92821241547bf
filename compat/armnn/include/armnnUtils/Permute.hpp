#pragma once

#include <armnn/Tensor.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnnUtils {

// For these, `places` says where each axis goes.
ULNA_ARMNN_API armnn::TensorShape Permuted(const armnn::TensorShape& shape,
                                           const armnn::PermutationVector& places);
ULNA_ARMNN_API armnn::TensorInfo Permuted(const armnn::TensorInfo& info,
                                          const armnn::PermutationVector& places);
/// `shape` is that of the result.
ULNA_ARMNN_API void Permute(const armnn::TensorShape& shape, const armnn::PermutationVector& places,
                            const void* from, void* to, size_t elementBytes);

// For these, `sources` says where each axis comes from.
ULNA_ARMNN_API armnn::TensorShape TransposeTensorShape(const armnn::TensorShape& shape,
                                                       const armnn::PermutationVector& sources);
ULNA_ARMNN_API armnn::TensorInfo TransposeTensorShape(const armnn::TensorInfo& info,
                                                      const armnn::PermutationVector& sources);
/// `shape` is that of the input.
ULNA_ARMNN_API void Transpose(const armnn::TensorShape& shape,
                              const armnn::PermutationVector& sources, const void* from, void* to,
                              size_t elementBytes);

}  // namespace armnnUtils
// NOLINTEND(readability-identifier-naming, performance-*)
