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

/// Lays out a layer's `DynamicOperands` for the kernels, in each run.
class DynamicEpilogueTables {
 public:
  DynamicEpilogueTables(const LayerSpec& spec, const NodeView& node);

  size_t scratch_bytes() const { return whole_lines(3 * length_ * kernels::unit_bytes); }
  kernels::DynamicEpilogueParams fill(const Operands& operands, std::byte* scratch) const;

 private:
  DynamicOperands inputs_;
  int64_t filters_;
  int64_t length_;
  bool one_scale_;
};

}  // namespace ulna::cpu
