#include "backends/cpu/kernels/generic/dot_table.hpp"

#if defined(ULNA_NEON)
#include "backends/cpu/kernels/aarch64/in_order.hpp"
#endif

namespace ulna::kernels::ULNA_ISA {
namespace {

struct ByteUnit : ByteStaging {
  using Sum = Ints;
  static constexpr int numbers = 4;
  static constexpr int widest_panel = vector_registers / 8;
  static constexpr bool signed_bytes = has_signed_byte_dots;

#if defined(ULNA_NEON)
  using Taps = DotTaps;
#if defined(__ARM_FEATURE_MATMUL_INT8)
  using InnerLoop = ByBlock;
  ULNA_INLINE static Ints dot_blocks(Ints sums, Ints inputs, Ints weights) {
    return dot_byte_blocks(sums, inputs, weights);
  }
#else
  using InnerLoop = ByLane<Packing::units>;
  template <int Lane>
  ULNA_INLINE static Ints dot_by_lane(Ints sums, Ints inputs, Ints weights) {
    return dot_bytes_by_lane<Lane>(sums, inputs, weights);
  }
#endif
#else
  using InnerLoop = ByBroadcast;
  ULNA_INLINE static Ints broadcast(const void* unit) { return broadcast_unit(unit); }
  ULNA_INLINE static Ints dot(Ints sums, Ints inputs, Ints weights) {
    return dot_bytes(sums, inputs, weights);
  }

  static void interleave(const std::byte* const* lines, int64_t count, ByteEncoding encoding,
                         std::byte* to) {
    const std::byte* const from[] = {lines[0], lines[1], lines[2], lines[3]};
    const auto weave = [&](int64_t first, auto load_row) {
      Bytes rows[4];
      ULNA_UNROLL
      for (int i = 0; i < 4; ++i) rows[i] = load_row(from[i] + first) ^ encoding.flip;
      interleave_bytes(rows);
      ULNA_UNROLL
      for (int i = 0; i < 4; ++i) store(to + first * unit_bytes + i * vector_bytes, rows[i]);
    };
    int64_t i = 0;
    for (; i + vector_bytes <= count; i += vector_bytes) {
      weave(i, [](const std::byte* row) { return load<Bytes>(row); });
    }
    if (i < count) weave(i, [&](const std::byte* row) { return load_bytes(row, count - i); });
  }
#endif
};

}  // namespace

const DotKernels byte_dots = dot_kernels<ByteUnit>("i8");
#if defined(ULNA_NEON) && !defined(__ARM_FEATURE_MATMUL_INT8)
const DotKernels in_order_byte_dots = with_in_order_loop<ByteUnit>(dot_kernels<ByteUnit>("i8"));
#endif

}  // namespace ulna::kernels::ULNA_ISA
