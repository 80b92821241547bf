#include "backends/cpu/kernels/generic/dot_table.hpp"

#if defined(ULNA_NEON)
#include "backends/cpu/kernels/aarch64/in_order.hpp"
#endif

namespace ulna::kernels::ULNA_ISA {
namespace {

struct FloatUnit {
  using Sum = Floats;
  static constexpr int numbers = 1;
  static constexpr int widest_panel = vector_registers == 32 ? 4 : 3;
  static constexpr std::nullptr_t interleave = nullptr;

  ULNA_INLINE static Floats broadcast(const void* unit) { return floats(load<float>(unit)); }
  ULNA_INLINE static Floats dot(Floats sums, Floats inputs, Floats weights) {
    return multiply_add(inputs, weights, sums);
  }
#if defined(ULNA_NEON)
  using Taps = FloatTaps<Floats>;
#endif
#if defined(ULNA_NEON) || defined(ULNA_ARMV7)
  using InnerLoop = ByLane<Packing::units>;
  template <int Lane>
  ULNA_INLINE static Floats dot_by_lane(Floats sums, Floats inputs, Floats weights) {
    return multiply_add_by_lane<Lane>(sums, inputs, weights);
  }
#else
  using InnerLoop = ByBroadcast;
#endif

  static void stage(const std::byte* from, int64_t count, ByteEncoding /*encoding*/,
                    std::byte* to) {
    map_bytes(from, to, 4 * count, [](Bytes bytes) { return bytes; });
  }
};

constexpr DotKernels float_kernels() {
  DotKernels all = dot_kernels<FloatUnit>("f32");
  all.gemv = gemv<FloatUnit>;
  return all;
}

}  // namespace

constinit const DotKernels float_dots = float_kernels();
#if defined(ULNA_NEON)
constinit const DotKernels in_order_float_dots = with_in_order_loop<FloatUnit>(float_kernels());
#endif

}  // namespace ulna::kernels::ULNA_ISA
