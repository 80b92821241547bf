#pragma once

#include <optional>

#include "backends/cpu/products/burst_panels.hpp"
#include "backends/cpu/products/epilogue_tables.hpp"
#include "backends/cpu/products/row_gatherer.hpp"

namespace ulna::cpu {

/// A layer's weights in the form that suits them and the processor, and what multiplies rows by
/// them.
class PanelProduct {
 public:
  /// A row of the input is `runs` runs. The spec must outlive this.
  PanelProduct(const Context& context, const LayerSpec& spec, int64_t runs, const Target& target)
      : PanelProduct(context, spec, HeldWeights(spec.weights), runs, target) {}

  const kernels::DotKernels& dots() const { return dots_; }
  const Panels& panels() const { return panels_; }
  const EpilogueTables& epilogue() const { return epilogue_; }

  /// Whether it copies its rows to scratch memory, and reads up to a vector beyond them.
  bool gathers() const { return form_ == Form::gathered; }

  /// Packs one panel of weights that are not constant.
  void pack(int64_t panel, const std::byte* weights, std::byte* to) const;

  /// For up to this many rows at a time.
  uint64_t scratch_bytes(int64_t rows) const;

  /// Where the given filters' results go.
  using ResultsOf = FunctionRef<kernels::Results(Range filters)>;
  /// Multiplies the rows that `gemm` describes by the region's panels. If `has_non_finite`, any
  /// filler is left out.
  void multiply(kernels::Gemm gemm, const Region& region, const LayerOperands& operands,
                ResultsOf results, bool has_non_finite, std::byte* scratch) const;

 private:
  enum class Form : uint8_t {
    /// As `Panels` packs them, with nothing to make up for.
    plain,
    /// Bytes with a zero point, for which each row's sum is needed.
    offset,
    /// See `BurstPanels`.
    bursts,
    /// See `RowGatherer`.
    gathered,
  };

  PanelProduct(const Context& context, const LayerSpec& spec, const HeldWeights& weights,
               int64_t runs, const Target& target);

  const kernels::DotKernels& choose_dots(int64_t runs) const;
  Form choose_form() const;
  Buffer packed(const Context& context, const HeldWeights& weights, const Target& target) const;
  /// For one row of one run. Does the panels of full width, and gives the rest.
  Range multiply_row(const kernels::Gemm& row, Range parts, const std::byte* weights,
                     const kernels::EpilogueParams& epilogue, ResultsOf results) const;
  const int32_t* sum_rows(kernels::Gemm gemm, std::byte* scratch) const;
  void multiply_in_pieces(const kernels::Gemm& gemm, std::byte* scratch) const;

  const LayerSpec& spec_;
  const kernels::Kernels& set_;
  std::optional<BurstPanels> bursts_;
  const kernels::DotKernels& dots_;
  Panels panels_;
  Form form_;
  std::optional<RowGatherer> gatherer_;
  Buffer weights_;
  /// For `offset`, a panel of one vector that holds only ones.
  Buffer ones_;
  EpilogueTables epilogue_;
};

}  // namespace ulna::cpu
