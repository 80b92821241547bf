#pragma once

#include "backends/cpu/kernels/reductions.hpp"

// The contract of the kernels that rewrite each line of a tensor by itself.
namespace ulna::kernels {

struct Softmax {
  float beta = 1;
  bool log = false;
};

struct Normalization {
  float epsilon = 0;
  bool centered = true;
  /// One for each element of a line or, in "across" kernels, perhaps for each line. May be null.
  const float* scale = nullptr;
  const float* bias = nullptr;
  bool by_line = false;
};

struct NormalizationKernels {
  void (*softmax_along)(const Lines&, const Softmax&);
  void (*softmax_across)(const Lines&, const Softmax&);
  void (*normalize_along)(const Lines&, const Normalization&);
  void (*normalize_across)(const Lines&, const Normalization&);
};

}  // namespace ulna::kernels
