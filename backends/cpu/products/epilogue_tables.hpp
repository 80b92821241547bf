#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/products/layer.hpp"
#include "ops/fixed_point/fixed_point.hpp"

namespace ulna::cpu {

/// What takes an 8-bit layer's sums to the steps of its output.
float multiplier_of(const LayerSpec& spec, int64_t channel);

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
  void add_small_sums(const Context& context, const LayerSpec& spec,
                      const kernels::DotKernels& dots, const Key& key);
  void add_float16s(const Context& context, const LayerSpec& spec, const kernels::DotKernels& dots);

  kernels::EpilogueParams params_;
  Buffer tables_;
  /// Those that only some kernels read.
  Buffer extra_tables_;
};

/// Sums of more 16-bit by 8-bit products could overflow the kernels' 32 bits.
inline constexpr int64_t deepest_short_sum = 511;

/// Finishes the sums of layers whose results no kernel gives: those with 16-bit inputs or
/// outputs, and those rounded in double precision.
class ScalarEpilogue {
 public:
  static bool is_needed(const Context& context, const LayerSpec& spec);

  /// If one is needed, takes its work out of `spec`, which is left to give plain sums.
  static std::optional<ScalarEpilogue> take(const Context& context, LayerSpec& spec);

  void operator()(const std::byte* sums, int64_t pixels, std::byte* output, int64_t stride) const;

 private:
  ScalarEpilogue(const Context& context, LayerSpec& spec);

  int64_t result(int64_t sum, size_t channel) const;
  /// The same for one pixel of the usual 16-bit results, with no branch on their values.
  void rescale_to_int16(const int32_t* sums, int16_t* results) const;

  Encoding output_;
  double min_;
  double max_;
  bool wraps_;
  /// Whether the layer gives int64.
  bool long_sums_;
  std::vector<int64_t> biases_;
  /// One of these is empty, or both are for an output that is not quantised.
  std::vector<float> multipliers_;
  std::vector<fixed_point::ChannelRescale> rescales_;
};

}  // namespace ulna::cpu
