#include "backends/cpu/kernels/generic/dot_table.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

struct Bfloat16Unit {
  using Sum = Floats;
  static constexpr int numbers = 2;
  static constexpr int widest_panel = vector_registers / 8;

#if defined(ULNA_NEON)
  using InnerLoop = ByBlock;
  ULNA_INLINE static Floats dot_blocks(Floats sums, Floats inputs, Floats weights) {
    return dot_bfloat16_blocks(sums, inputs, weights);
  }
#else
  using InnerLoop = ByBroadcast;
  ULNA_INLINE static Floats broadcast(const void* unit) { return floats(load<float>(unit)); }
  ULNA_INLINE static Floats dot(Floats sums, Floats inputs, Floats weights) {
    return dot_bfloat16(sums, inputs, weights);
  }
#endif

  static void stage(const std::byte* from, int64_t count, ByteEncoding /*encoding*/,
                    std::byte* to) {
    for_each_vector(count, [&](int64_t i, auto extent) {
      store_bytes(to + 2 * i, to_bfloat16s(load(from + 4 * i, extent)), 0, 2 * extent.count);
    });
  }
};

}  // namespace

const DotKernels bfloat16_dots = gemm_kernels<Bfloat16Unit>("bf16");

}  // namespace ulna::kernels::ULNA_ISA
