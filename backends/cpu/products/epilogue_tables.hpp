#pragma once

#include <vector>

#include "backends/cpu/products/layer.hpp"
#include "ops/fixed_point/fixed_point.hpp"

namespace ulna::cpu {

/// A layer's `kernels::EpilogueParams`, with the tables that it points to.
class EpilogueTables {
 public:
  EpilogueTables(const Context& context, const LayerSpec& spec, const kernels::DotKernels& dots);

  const kernels::EpilogueParams& params() const { return params_; }
  /// With the bias of the run, if it has one.
  kernels::EpilogueParams params(const LayerOperands& operands) const {
    kernels::EpilogueParams own = params_;
    if (operands.dynamic.bias != nullptr) own.bias = operands.dynamic.bias;
    return own;
  }

 private:
  kernels::EpilogueParams params_;
  Buffer tables_;
};

/// Finishes the int32 sums of layers whose results no kernel gives: those with 16-bit inputs or
/// outputs, and those rounded in double precision.
class ScalarEpilogue {
 public:
  static bool is_needed(const Context& context, const LayerSpec& spec);

  /// Takes its work out of `spec`, which is left to give plain sums.
  ScalarEpilogue(const Context& context, LayerSpec& spec);

  void operator()(const int32_t* sums, int64_t pixels, std::byte* output, int64_t stride) const;

 private:
  int64_t result(int64_t sum, size_t channel) const;

  Encoding output_;
  double min_;
  double max_;
  bool wraps_;
  std::vector<int64_t> biases_;
  /// One of these is empty, or both are for an output that is not quantised.
  std::vector<float> multipliers_;
  std::vector<fixed_point::ChannelRescale> rescales_;
};

}  // namespace ulna::cpu
