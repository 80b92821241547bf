#pragma once

#include "backends/cpu/products/panels.hpp"

// Winograd's transforms mix all 36 pixels of a tile, and rely on their cancelling afterwards. A NaN
// or an infinity doesn't cancel, and a huge value, such as a raster's marker for no data, drowns
// the rest. A float tile that holds one is computed directly.

namespace ulna::cpu {

class DirectTiles {
 public:
  using Planes = kernels::Winograd::Planes;

  /// The planes at the corners are the corner taps, scaled. The other taps are kept beside them.
  static constexpr int64_t kept_taps = 5;

  /// All must outlive it.
  DirectTiles(const LayerSpec& spec, const Panels& panels, const kernels::Kernels& set)
      : spec_(spec), panels_(panels), set_(set) {}

  /// From the 9 taps of a panel, which are `count` floats each.
  static void keep_taps(const float* taps, int64_t count, float* kept);
  /// The reverse, with the help of that panel's `planes`.
  static void restore_taps(const float* planes, const float* kept, int64_t count, float* taps);

  /// A quick look at some transformed tiles. If it says false, none is spoilt.
  bool may_be_spoilt(const Planes& transformed, int64_t tiles) const;
  /// For the tile whose first output is at `line` and `column`.
  bool is_spoilt(const Planes& transformed, const Image& input, int64_t line, int64_t column) const;
  /// Puts that tile's pixels in the place of its planes.
  void gather(const Image& input, int64_t line, int64_t column, const Planes& to) const;
  /// Computes `count` pixels of one of a gathered tile's four lines.
  void multiply(const Planes& gathered, int64_t line, int64_t count, const float* taps,
                const kernels::Results& results, const kernels::EpilogueParams& epilogue) const;

 private:
  float largest_in(const Planes& transformed, int64_t tiles) const;

  const LayerSpec& spec_;
  const Panels& panels_;
  const kernels::Kernels& set_;
};

}  // namespace ulna::cpu
