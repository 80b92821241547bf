#pragma once

#include <optional>

#include "backends/cpu/kernels/bursts.hpp"
#include "backends/cpu/products/panels.hpp"

namespace ulna::cpu {

/// Constant 8-bit weights as panels that are split into bursts and spills, for
/// `kernels::BurstKernels`.
class BurstPanels {
 public:
  /// Nothing if the weights are so large that gathered rows, or else pairs of int16, would be
  /// faster. `panels` are for those kernels.
  static std::optional<BurstPanels> pack(const Context& context, const HeldWeights& weights,
                                         WeightStrides strides, const Panels& panels,
                                         const Target& target, bool may_gather);

  /// It starts with the panels.
  const Buffer& buffer() const { return buffer_; }
  kernels::Bursts operator[](int64_t panel) const;

  /// What a look at the weights decides.
  struct Plan {
    /// In each burst, or 0 if none would pay.
    int64_t units = 0;
    int64_t spills = 0;
  };
  /// After the panels come the spilt weights, each panel's first spill, and the spills.
  struct Layout {
    int64_t vector_bytes;
    int64_t spilt_weights;
    int64_t firsts;
    int64_t spills;
    int64_t bytes;
  };

 private:
  BurstPanels(int64_t units, const Layout& layout, Buffer buffer)
      : units_(units), layout_(layout), buffer_(std::move(buffer)) {}

  int64_t units_;
  Layout layout_;
  Buffer buffer_;
};

}  // namespace ulna::cpu
