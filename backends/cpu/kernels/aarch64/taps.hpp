#pragma once

#include "backends/cpu/kernels/aarch64/depthwise.hpp"

// How each type of number is multiplied in a depthwise tile. See depthwise.hpp.

namespace ulna::kernels::ULNA_ISA {

template <class Vector>
struct TwoVectors {
  Vector low;
  Vector high;

  ULNA_INLINE static TwoVectors load(const std::byte* from) {
    return {ULNA_ISA::load<Vector>(from), ULNA_ISA::load<Vector>(from + vector_bytes)};
  }
};

/// For floats of either width.
template <class Vector>
struct FloatTaps {
  static constexpr int lines = 1;
  static constexpr int size = vector_bytes / lanes_of<Vector>;
  static constexpr int tap_bytes = 2 * vector_bytes;
  static constexpr bool pairs = false;
  using Input = TwoVectors<Vector>;
  using Weights = Input;

  static constexpr auto load = Weights::load;

  template <bool Flips>
  ULNA_INLINE static Input read(const std::byte* const (&from)[1], ByteEncoding /*encoding*/) {
    return Input::load(from[0]);
  }

  ULNA_INLINE static void add(Vector (&sums)[2], Input input, Weights weights) {
    sums[0] = multiply_add_in_place(sums[0], input.low, weights.low);
    sums[1] = multiply_add_in_place(sums[1], input.high, weights.high);
  }
};

/// Widens bytes to int16, and takes their zero point off.
struct ShortTaps {
  static constexpr int lines = 1;
  static constexpr int size = 1;
  static constexpr int tap_bytes = vector_bytes;
  static constexpr bool pairs = false;
  using Input = int16x8_t;
  using Weights = int16x8_t;

  static constexpr auto load = ULNA_ISA::load<Weights>;

  template <bool Flips>
  ULNA_INLINE static Input read(const std::byte* const (&from)[1], ByteEncoding encoding) {
    return as<Input>(vsubl_u8(ULNA_ISA::load<uint8x8_t>(from[0]) ^ encoding.flip,
                              vdup_n_u8(encoding.zero_point)));
  }

  ULNA_INLINE static void add(Ints (&sums)[2], Input input, Weights weights) {
    asm volatile("smlal %0.4s, %1.4h, %2.4h" : "+w"(sums[0]) : "w"(input), "w"(weights));
    asm volatile("smlal2 %0.4s, %1.8h, %2.8h" : "+w"(sums[1]) : "w"(input), "w"(weights));
  }
};

/// Sums the products of two taps in 16 bits.
struct PairTaps {
  static constexpr int lines = 1;
  static constexpr int size = 1;
  static constexpr int tap_bytes = vector_bytes / 2;
  static constexpr bool pairs = true;
  using Input = int8x8_t;
  using Weights = int8x8_t;

  static constexpr auto load = ULNA_ISA::load<Weights>;

  template <bool Flips>
  ULNA_INLINE static Input read(const std::byte* const (&from)[1], ByteEncoding /*encoding*/) {
    return load(from[0]) ^ int8_t { Flips ? INT8_MIN : 0 };
  }

  ULNA_INLINE static void add(Ints (&sums)[2], Input input, Weights weights) {
    widen_into(sums, vmull_s8(input, weights));
  }

  ULNA_INLINE static void add(Ints (&sums)[2], Input first, Weights first_weights, Input second,
                              Weights second_weights) {
    widen_into(sums, vmlal_s8(vmull_s8(first, first_weights), second, second_weights));
  }

  ULNA_INLINE static void widen_into(Ints (&sums)[2], int16x8_t products) {
    asm volatile("saddw %0.4s, %0.4s, %1.4h" : "+w"(sums[0]) : "w"(products));
    asm volatile("saddw2 %0.4s, %0.4s, %1.8h" : "+w"(sums[1]) : "w"(products));
  }
};

#if defined(__ARM_FEATURE_DOTPROD)
/// Makes units of the same channel of four lines, so that one dot product does a whole column.
struct DotTaps {
  static constexpr int lines = 4;
  static constexpr int size = 1;
  static constexpr int tap_bytes = 2 * vector_bytes;
  static constexpr bool pairs = false;
  using Input = TwoVectors<Shorts>;
  using Weights = Input;

  static constexpr auto load = Weights::load;

  template <bool Flips>
  ULNA_INLINE static Input read(const std::byte* const (&from)[4], ByteEncoding /*encoding*/) {
    const auto zip = [&](int first) ULNA_INLINED {
      Bytes pairs;
      asm("zip1 %0.16b, %1.16b, %2.16b"
          : "=w"(pairs)
          : "w"(ULNA_ISA::load<uint8x8_t>(from[first])),
            "w"(ULNA_ISA::load<uint8x8_t>(from[first + 1])));
      return as<Shorts>(pairs ^ uint8_t{Flips ? 0x80 : 0});
    };
    const Shorts upper = zip(0);
    const Shorts lower = zip(2);
    return {vzip1q_s16(upper, lower), vzip2q_s16(upper, lower)};
  }

  ULNA_INLINE static void add(Ints (&sums)[2], Input input, Weights weights) {
    asm volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums[0]) : "w"(input.low), "w"(weights.low));
    asm volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums[1]) : "w"(input.high), "w"(weights.high));
  }
};
#endif

}  // namespace ulna::kernels::ULNA_ISA
