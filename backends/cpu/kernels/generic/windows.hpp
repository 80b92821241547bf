#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

// How a depthwise kernel chooses among its windows.

namespace ulna::kernels::ULNA_ISA {

template <int Width, int Stride, int Dilation>
struct WindowShape {
  /// So many columns at each side of a tile may be padding.
  static constexpr int margin = Width / 2 * Dilation;

  ULNA_INLINE static bool fits(const Depthwise& line) {
    const int64_t last = line.origin + (line.pixels - 1) * Stride + 2 * margin;
    return line.window_width == Width && line.stride == Stride && line.dilation == Dilation &&
           line.origin >= -margin && last < line.width + margin;
  }
};

/// The windows that tiles have code for, the commonest first. The last must fit any line.
template <class First, class... Rest>
struct WindowList {
  ULNA_INLINE static int choose(const Depthwise& line) {
    if constexpr (sizeof...(Rest) > 0) {
      if (!First::fits(line)) return 1 + WindowList<Rest...>::choose(line);
    }
    return 0;
  }

  /// Calls `visit.operator()<Window>()` for the one at `index`.
  template <class Visit>
  ULNA_INLINE static void with(int index, Visit visit) {
    if constexpr (sizeof...(Rest) > 0) {
      if (index != 0) return WindowList<Rest...>::with(index - 1, visit);
    }
    visit.template operator()<First>();
  }
};

}  // namespace ulna::kernels::ULNA_ISA
