#include "backends/cpu/kernels/generic/dot_table.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

struct ShortUnit {
  using Sum = Ints;
  static constexpr int numbers = 2;
  static constexpr int widest_panel = vector_registers / 8;

  ULNA_INLINE static Ints broadcast(const void* unit) { return broadcast_unit(unit); }
  ULNA_INLINE static Ints dot(Ints sums, Ints inputs, Ints weights) {
    return dot_shorts(sums, inputs, weights);
  }
#if defined(ULNA_NEON)
  using Taps = ShortTaps;
#endif
#if defined(ULNA_NEON) || defined(ULNA_ARMV7)
  using InnerLoop = ByLane<Packing::split_units>;
  template <int Lane>
  ULNA_INLINE static Ints dot_by_lane(Ints sums, Ints inputs, Ints weights) {
    return dot_shorts_by_lane<Lane>(sums, inputs, weights);
  }
#else
  using InnerLoop = ByBroadcast;
#endif

  ULNA_INLINE static Shorts centered(Shorts widened, ByteEncoding encoding) {
    return (widened ^ splat<Shorts>(encoding.flip)) - splat<Shorts>(encoding.zero_point);
  }

  static void stage(const std::byte* from, int64_t count, ByteEncoding encoding, std::byte* to) {
    int64_t i = 0;
    for (; i + 2 * lanes <= count; i += 2 * lanes) {
      store(to + 2 * i, centered(widen_bytes_to_shorts(from + i), encoding));
    }
    if (i == count) return;
    const Bytes rest = load_bytes(from + i, count - i);
    store_bytes(to + 2 * i, as<Bytes>(centered(widen_bytes_to_shorts(&rest), encoding)), 0,
                2 * (count - i));
  }

#if !defined(ULNA_NEON)
  static void interleave(const std::byte* const* lines, int64_t count, ByteEncoding encoding,
                         std::byte* to) {
    const std::byte* upper = lines[0];
    const std::byte* lower = lines[1];
#if defined(ULNA_ARMV7)
    for (; count >= 8; count -= 8, upper += 8, lower += 8, to += 8 * unit_bytes) {
      const auto row = [&](const std::byte* from) {
        return centered(widen_bytes_to_shorts(from), encoding);
      };
      store(to, vzipq_s16(row(upper), row(lower)));
    }
#elif defined(__AVX2__) && !defined(__AVX512F__)
    for (; count >= 16; count -= 16, upper += 16, lower += 16, to += 16 * unit_bytes) {
      const auto above = load<__m128i>(upper);
      const auto below = load<__m128i>(lower);
      const __m128i pairs[] = {_mm_unpacklo_epi8(above, below), _mm_unpackhi_epi8(above, below)};
      store(to, centered(widen_bytes_to_shorts(&pairs[0]), encoding));
      store(to + vector_bytes, centered(widen_bytes_to_shorts(&pairs[1]), encoding));
    }
#endif
    for_each_vector(count, [&](int64_t i, auto extent) {
      const Ints pairs = widen_bytes(upper + i, extent) | widen_bytes(lower + i, extent) << 16;
      store(to + i * unit_bytes, centered(as<Shorts>(pairs), encoding), extent);
    });
  }
#endif
};

}  // namespace

constinit const DotKernels short_dots = dot_kernels<ShortUnit>("i16");

}  // namespace ulna::kernels::ULNA_ISA
