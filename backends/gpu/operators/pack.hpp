#pragma once

#include "gpu/operators/gemm.hpp"

namespace ulna::gpu {

/// Matrices of [depth, filters] within a tensor. Kernels read each as panels of a few filters, one
/// after another, with 8-bit weights as int16 that have lost their zero point.
struct Matrices {
  /// Where each begins.
  std::vector<int> starts;
  int depth;
  int filters;
  int depth_stride;
  int filter_stride;

  /// The elements of one matrix, in panels of `width`.
  int64_t packed_size(int width) const { return int64_t{depth} * round_up(filters, width); }
};

/// Packs constant weights, unless a plan already has them packed alike.
Argument packed_constant(const TensorView& weights, const Matrices& matrices, int width,
                         const Storage& storage, const Target& target);

/// Adds a launch that packs a step's input into its scratch memory, and gives the place.
Argument pack_in_each_run(const TensorInfo& weights, size_t input, const Matrices& matrices,
                          int width, Recipe& recipe, const Target& target);

}  // namespace ulna::gpu
