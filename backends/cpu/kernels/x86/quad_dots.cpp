#include "backends/cpu/kernels/generic/depthwise.hpp"
#include "backends/cpu/kernels/simd/x86.hpp"

// Groups of four channels would fill too little of a GEMM's vectors. They are depthwise layers
// whose lanes also see their neighbours: each line of the window is added once for each unit of a
// group, with that unit spread over the group's lanes.

namespace ulna::kernels::ULNA_ISA {
namespace {

constexpr int group = 4;

struct Quads {
  /// Reading takes registers too.
  static constexpr int most_pixels = 7;

  template <int Pixels>
  using Windows =
      std::conditional_t<Pixels >= 7,
                         WindowList<SlidingWindow<3, 1>, SlidingWindow<3, 2>, AnyWindow>,
                         WindowList<AnyWindow>>;
};

struct FloatQuads : Quads {
  using Sum = Floats;
  static constexpr int numbers = 1;

  struct Reader {
    static constexpr int passes = group;
    static constexpr int element_bytes = sizeof(float);
    Ints picks;

    ULNA_INLINE Reader(const Depthwise& /*line*/, int pass) : picks(splat<Ints>(pass)) {}
    ULNA_INLINE Floats operator()(const std::byte* from) const {
      return ULNA_X86(permutevar_ps)(load(from), raw(picks));
    }
  };

  ULNA_INLINE static Floats dot(Floats sums, Floats inputs, Floats weights) {
    return multiply_add(inputs, weights, sums);
  }
};

struct ShortQuads : Quads {
  using Sum = Ints;
  static constexpr int numbers = 2;

  /// Widens bytes, and takes their zero point off.
  struct Reader {
    static constexpr int passes = group / numbers;
    static constexpr int element_bytes = 1;
    /// The two bytes of each pass, in each lane's group. An index with its top bit set picks 0.
    static constexpr Words first_picks = []<int... Lane>(std::integer_sequence<int, Lane...>) {
      return Words{(0x80018000U + 0x00010001U * (Lane & -group))...};
    }(std::make_integer_sequence<int, lanes>{});
    static constexpr Words all_picks[passes] = {first_picks, first_picks + 0x00020002};
    Words picks;
    Bytes flip;
    Shorts zero_point;

    ULNA_INLINE Reader(const Depthwise& line, int pass)
        : picks(all_picks[pass]),
          flip(splat<Bytes>(line.encoding.flip)),
          zero_point(splat<Shorts>(line.encoding.zero_point)) {}
    ULNA_INLINE Ints operator()(const std::byte* from) const {
      const Bytes bytes = broadcast_lane_bytes(from) ^ flip;
      return as<Ints>(as<Shorts>(ULNA_X86(shuffle_epi8)(raw(bytes), raw(picks))) - zero_point);
    }
  };

  ULNA_INLINE static Ints dot(Ints sums, Ints inputs, Ints weights) {
    return dot_shorts(sums, inputs, weights);
  }
};

template <class Unit>
constexpr DotKernels quad_kernels(const char* name) {
  return {.name = name,
          .numbers_per_unit = Unit::numbers,
          .lanes = lanes,
          .depthwise_channels = lanes,
          .depthwise_lines = 1,
          .depthwise = depthwise<Unit, Unit>};
}

}  // namespace

const DotKernels float_quads = quad_kernels<FloatQuads>("by four f32");
const DotKernels short_quads = quad_kernels<ShortQuads>("by four i16");

}  // namespace ulna::kernels::ULNA_ISA
