#pragma once

#include "backends/cpu/products/panel_product.hpp"

namespace ulna::cpu {

/// Any convolution or matrix product, as rows of windows times panels of weights.
///
/// If the input needs padding or converting, the patch under a region is staged once in scratch
/// memory, and the kernel reads each window from there. Only a `RowGatherer` copies windows out.
class GemmLayer final : public Layer {
 public:
  GemmLayer(const Context& context, const LayerSpec& spec, const Target& target);

  std::string name() const override;
  LayerCosts costs() const override;
  Range channels_of(Range parts) const override { return panels_.filters_of(parts); }
  const std::byte* bias() const override { return product_.epilogue().params().bias; }
  uint64_t scratch_bytes(int64_t lines, int64_t columns) const override;
  void compute(const LayerOperands& operands, const Region& region,
               std::byte* scratch) const override;

  const Panels& panels() const { return panels_; }
  void pack(int64_t panel, const std::byte* weights, std::byte* to) const override {
    product_.pack(panel, weights, to);
  }

 private:
  /// The input, or the part of it that a window which only picks pixels would read.
  struct Patch {
    const std::byte* data;
    int64_t pixel_stride;
    int64_t line_stride;
  };

  /// For one product, unless a single line has more.
  int64_t most_rows() const;
  uint64_t runs_bytes() const;
  uint64_t patch_bytes(int64_t lines, int64_t columns) const;
  void list_runs(int64_t line_stride, kernels::Run* runs) const;
  void stage(const Image& input, const Region& region, const Patch& patch) const;
  void multiply(const LayerOperands& operands, const Region& region, const Patch& patch,
                const kernels::Run* runs, std::byte* scratch) const;
  bool is_finite(const Region& region, const Patch& patch) const;

  const kernels::Kernels& set_;
  /// The window over the staged patch, which leaves out pixels that a stride skips entirely.
  Slide rows_;
  Slide columns_;
  /// Whether each line of the window is one run.
  bool joins_taps_;
  int64_t run_count_;
  PanelProduct product_;
  const kernels::DotKernels& dots_ = product_.dots();
  const Panels& panels_ = product_.panels();
  int64_t pixel_bytes_;
  bool staged_;
  kernels::ByteEncoding encoding_;
};

}  // namespace ulna::cpu
