#pragma once

#include <span>

#include "backends/cpu/products/schedule.hpp"

// Layers in a row can run depth first, a few lines at a time, so that the large tensors between
// them never exist whole, and never leave the cache of the core that makes them.

namespace ulna::cpu {

/// Whether `layers`, each of which alone reads the one before, would be faster so.
bool pays_depth_first(const Context& context, std::span<const LayerSpec> layers,
                      const Target& target);

/// Such layers over a whole batch.
class DepthFirstRunner {
 public:
  static constexpr size_t most_layers = 12;

  DepthFirstRunner(const Context& context, std::span<const LayerSpec> specs, const Target& target);

  std::string name() const;
  uint64_t scratch_bytes() const { return threads_ * share_bytes_; }
  /// Each layer that has a residual takes the next of `residuals`.
  void run(const Context& context, Batch input, std::span<const Batch> residuals, Batch output,
           std::byte* scratch, const DynamicTables& dynamic = {}) const;

 private:
  struct Link {
    LayerPointer layer;
    int64_t parts = 0;
    int64_t region_lines = 0;
    int64_t ring_lines = 0;
    uint64_t ring_offset = 0;
  };
  using Images = std::array<LayerOperands, most_layers>;

  void run_band(const Images& images, Range band, std::byte* scratch) const;
  /// Computes as many of `lines` as suit one region, and says how many.
  int64_t advance(const Link& link, const LayerOperands& images, Range lines,
                  std::byte* scratch) const;

  std::vector<Link> links_;
  int64_t turn_lines_;
  int threads_;
  int64_t bands_;
  /// Each thread's share has the rings, then the layers' own scratch memory.
  uint64_t rings_bytes_ = 0;
  uint64_t share_bytes_;
};

/// For a node whose inputs are the first layer's, and then each residual in turn.
WorkloadPointer make_depth_first_workload(const Context& context, std::span<const LayerSpec> layers,
                                          const Target& target);

}  // namespace ulna::cpu
