#pragma once

#include "backends/cpu/kernels/gathered.hpp"
#include "backends/cpu/products/panels.hpp"

namespace ulna::cpu {

/// Lays out a layer's rows in scratch memory, for `kernels::GatheredKernels`.
class RowGatherer {
 public:
  /// Whether those kernels would beat pairs of int16, for rows of so many runs.
  static bool suits(const LayerSpec& spec, int64_t runs, const kernels::Kernels& set);

  RowGatherer(const LayerSpec& spec, const Panels& panels, const kernels::Kernels& set);

  bool takes_unsigned_weights() const { return center_ > 0; }
  uint64_t scratch_bytes(int64_t rows) const { return layout(rows).end; }

  /// The result is at the start of `scratch`. If the last call there had the `same_rows`, that is
  /// all that it takes.
  const kernels::GatheredRows* gather(const kernels::Gemm& gemm, bool same_rows,
                                      std::byte* scratch) const;

 private:
  struct Layout {
    uint64_t numbers;
    uint64_t signs;
    uint64_t rows;
    uint64_t end;
  };

  Layout layout(int64_t rows) const;
  int64_t most_spills(int64_t rows) const;

  const kernels::GatheredKernels& kernels_;
  int64_t row_bytes_;
  int64_t vectors_;
  uint8_t center_;
};

}  // namespace ulna::cpu
