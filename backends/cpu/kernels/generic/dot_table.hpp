#pragma once

#include "backends/cpu/kernels/generic/gemm.hpp"

#if defined(ULNA_NEON)
#include "backends/cpu/kernels/aarch64/taps.hpp"
#else
#include "backends/cpu/kernels/generic/depthwise.hpp"
#endif

namespace ulna::kernels::ULNA_ISA {

/// For units of four bytes.
struct ByteStaging {
  static void stage(const std::byte* from, int64_t count, ByteEncoding encoding, std::byte* to) {
    map_bytes(from, to, count, [&](Bytes bytes) { return bytes ^ encoding.flip; });
  }
};

template <class Unit>
void stage(const Staging& staging) {
  const Staging rows = staging;
  for (int64_t row = 0; row < rows.rows; ++row) {
    Unit::stage(rows.from + row * rows.from_stride, rows.columns, rows.encoding,
                rows.to + row * rows.to_stride);
  }
}

template <class Unit>
[[gnu::flatten]] int64_t spin(int64_t steps) {
  using Sum = typename Unit::Sum;
  constexpr int chains = vector_registers * 3 / 4;
  Sum sums[chains]{};
  Sum factor{};
  for (int64_t step = 0; step < steps; ++step) {
    ULNA_UNROLL
    for (Sum& chain : sums) {
      keep_in_register(factor);
      Sum sum = Unit::InnerLoop::template step<Unit>(chain, factor);
      keep_in_register(sum);
      chain = sum;
    }
  }
  return steps * chains * lanes * Unit::numbers * Unit::InnerLoop::step_units;
}

template <class Unit>
concept HasSignedBytes = Unit::signed_bytes;

template <class Unit>
constexpr DotKernels gemm_kernels(const char* name) {
  using InnerLoop = typename Unit::InnerLoop;
  return {.name = name,
          .numbers_per_unit = Unit::numbers,
          .lanes = lanes_of<typename Unit::Sum>,
          .widest_panel = Unit::widest_panel,
          .best_panel = vector_registers / 8,
          .tile_rows = {InnerLoop::tile_rows(1), InnerLoop::tile_rows(2), InnerLoop::tile_rows(3),
                        InnerLoop::tile_rows(4)},
          .packing = InnerLoop::packing,
          .signed_bytes = HasSignedBytes<Unit>,
          .takes_small_sums = takes_small_sums,
          .gemm = gemm<Unit>,
          .spin = spin<Unit>,
          .stage = stage<Unit>};
}

template <class Unit>
constexpr DotKernels dot_kernels(const char* name) {
  DotKernels all = gemm_kernels<Unit>(name);
  add_depthwise<Unit>(all);
  return all;
}

}  // namespace ulna::kernels::ULNA_ISA
