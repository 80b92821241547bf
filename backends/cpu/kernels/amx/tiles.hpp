#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

// plain_tiles.hpp says what each of these does. GCC 12's intrinsics hide their reads of memory from
// the optimiser, which may then drop the stores before them, so the instructions are written out.

namespace ulna::kernels::ULNA_ISA {

/// Int32 sums take unsigned bytes by signed ones, and floats take bfloat16.
template <class SumType>
class AmxTiles {
 public:
  using Sum = SumType;
  static constexpr int most_rows = 16;
  static constexpr int most_units = 16;

  ULNA_INLINE AmxTiles(int rows, int units) {
    Configuration shapes;
    for (int tile = 0; tile < first_weights + 2; ++tile) {
      const bool is_input = tile >= first_input && tile < first_weights;
      shapes.row_bytes[tile] = is_input ? units * unit_bytes : vector_bytes;
      shapes.rows[tile] = tile < first_weights ? rows : units;
    }
    asm volatile("ldtilecfg %0" : : "m"(shapes));
  }
  AmxTiles(const AmxTiles&) = delete;
  AmxTiles& operator=(const AmxTiles&) = delete;
  /// The system then has no tiles to save when it switches threads.
  ULNA_INLINE ~AmxTiles() { asm volatile("tilerelease"); }

  template <int I, int J>
  ULNA_INLINE void load_sums(const void* from, int64_t stride) {
    load_tile<2 * I + J>(from, stride);
  }

  template <int I>
  ULNA_INLINE void load_input(const std::byte* from, int64_t stride) {
    load_tile<first_input + I>(from, stride);
  }

  template <int J>
  ULNA_INLINE void load_weights(const std::byte* from, int64_t stride) {
    load_tile<first_weights + J>(from, stride);
  }

  template <int I, int J>
  ULNA_INLINE void multiply() {
    // NOLINTNEXTLINE(bugprone-branch-clone): the instructions differ.
    if constexpr (std::is_same_v<Sum, Ints>) {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0"
                   :
                   : "n"(2 * I + J), "n"(first_input + I), "n"(first_weights + J));
    } else {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0"
                   :
                   : "n"(2 * I + J), "n"(first_input + I), "n"(first_weights + J));
    }
  }

  template <int I, int J>
  ULNA_INLINE void store_sums(void* to, int64_t stride) const {
    asm volatile("tilestored %%tmm%c2, (%0,%1)"
                 :
                 : "r"(to), "r"(stride), "n"(2 * I + J)
                 : "memory");
  }

 private:
  static constexpr int first_input = 4;
  static constexpr int first_weights = 6;

  struct alignas(64) Configuration {
    uint8_t palette = 1;
    uint8_t reserved[15]{};
    uint16_t row_bytes[16]{};
    uint8_t rows[16]{};
  };

  template <int Number>
  ULNA_INLINE static void load_tile(const void* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(from), "r"(stride), "n"(Number) : "memory");
  }
};

}  // namespace ulna::kernels::ULNA_ISA
