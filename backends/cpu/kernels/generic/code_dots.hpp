#pragma once

#include "backends/cpu/kernels/generic/strips.hpp"

// How each instruction set multiplies integer codes by inputs of 8 bits, a step at a time.
//
// A step of a tile's input is the first half of each row's 16 numbers, and then the second half of
// each. Where a mask and a shift split each word of codes in two, the halves are the even numbers
// and the odd ones, so that weights are packed in the order that files have them.
//
// A `Dot` gives the `codes` that meet each four-byte unit of a row's step, and adds their products
// to a `Sum`, which holds up to `most_steps`.

namespace ulna::kernels::ULNA_ISA {

struct DotDefaults {
  using Number = int8_t;
  using Sum = Ints;
  /// Any longer sum might not be exact as a float.
  static constexpr int most_steps = 32;
  static constexpr int tile_rows = vector_registers / 4;
  static constexpr bool splits_words = true;
  /// What `codes` has subtracted from each.
  static constexpr int code_offset = 0;
  /// Whether each four numbers are held as their sizes, and then what their signs make of codes.
  static constexpr bool splits_signs = false;

  ULNA_INLINE static Ints total(Ints sum) { return sum; }
};

/// The low or the high half of each byte.
ULNA_INLINE Ints nibbles_of(Ints words, bool high) {
  using Pairs [[gnu::vector_size(vector_bytes)]] = uint16_t;
#if defined(ULNA_NEON) || defined(ULNA_ARMV7)
  if (high) return as<Ints>(as<Bytes>(words) >> 4);
#endif
  return (high ? as<Ints>(as<Pairs>(words) >> 4) : words) & 0x0F0F0F0F;
}

ULNA_INLINE Ints word_at(const std::byte* words, int index) {
  return load<Ints>(words + index * vector_bytes);
}

#if defined(ULNA_NEON) || defined(ULNA_ARMV7)
/// Calls `dot.operator()<Lane>(vector)` for the vector and the lane that hold the unit at `offset`.
/// The choice folds away where the loops are unrolled.
template <class Dot>
ULNA_INLINE Ints with_lane(const std::byte* step, int offset, Dot dot) {
  const Ints units = load<Ints>(step + offset / vector_bytes * vector_bytes);
  switch (offset / unit_bytes % lanes) {
    case 0: return dot.template operator()<0>(units);
    case 1: return dot.template operator()<1>(units);
    case 2: return dot.template operator()<2>(units);
    default: return dot.template operator()<3>(units);
  }
}
#endif

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || \
    (defined(ULNA_NEON) && defined(__ARM_FEATURE_DOTPROD))

/// With an instruction that sums four products of bytes.
template <int Bits>
struct CodeDot : DotDefaults {
  static constexpr int bits = Bits;
  static constexpr bool splits_words = Bits == 4;
  static constexpr int code_offset = Bits == 8 && has_signed_byte_dots ? 128 : 0;

  ULNA_INLINE static Ints codes(const std::byte* words, int unit) {
    if constexpr (Bits == 4) return nibbles_of(word_at(words, unit % 2), unit >= 2);
    return as<Ints>(as<Bytes>(word_at(words, unit)) ^ uint8_t{code_offset});
  }

  ULNA_INLINE static Ints add(Ints sum, const std::byte* step, int offset, Ints codes) {
#if defined(ULNA_NEON)
    return with_lane(step, offset, [&]<int Lane>(Ints units) {
      return dot_bytes_by_lane<Lane>(sum, units, codes);
    });
#else
    Ints result = dot_bytes(sum, codes, broadcast_unit(step + offset));
    keep_in_register(result);
    return result;
#endif
  }
};

#else

template <int Bits>
struct CodeDot;

/// Products of nibbles are small enough to be summed in 16 bits for a while.
template <>
struct CodeDot<4> : DotDefaults {
  using Sum = NibbleSums;
  static constexpr int bits = 4;
  static constexpr int most_steps = 2;
  static constexpr int tile_rows = DotDefaults::tile_rows * vector_bytes / sizeof(Sum);

  ULNA_INLINE static Ints codes(const std::byte* words, int unit) {
    return nibbles_of(word_at(words, unit % 2), unit >= 2);
  }

  ULNA_INLINE static Sum add(Sum sum, const std::byte* step, int offset, Ints codes) {
    return dot_nibbles(sum, as<Bytes>(codes), as<Bytes>(broadcast_unit(step + offset)));
  }

  ULNA_INLINE static Ints total(Sum sum) { return total_of(sum); }
};

#if defined(__AVX2__)
/// Two products of bytes fit in 16 bits if the unsigned one is only a number's size. A negative
/// number meets the complement of its code, which leaves the sum short by the number's size.
template <>
struct CodeDot<8> : DotDefaults {
  using Number = int16_t;
  static constexpr int bits = 8;
  static constexpr bool splits_words = false;
  static constexpr bool splits_signs = true;
  static constexpr int code_offset = 128;

  ULNA_INLINE static Ints codes(const std::byte* words, int unit) { return word_at(words, unit); }

  ULNA_INLINE static Ints add(Ints sum, const std::byte* step, int offset, Ints codes) {
    const Ints flipped = codes ^ broadcast_unit(step + offset + unit_bytes);
    sum +=
        total_of(multiply_byte_pairs(as<Bytes>(broadcast_unit(step + offset)), as<Bytes>(flipped)));
    keep_in_register(sum);
    return sum;
  }
};
#else
/// Those of whole bytes are not, so they are multiplied as pairs of int16.
template <>
struct CodeDot<8> : DotDefaults {
  using Number = int16_t;
  static constexpr int bits = 8;

  ULNA_INLINE static Ints codes(const std::byte* words, int unit) {
    using Pairs [[gnu::vector_size(vector_bytes)]] = uint16_t;
    const auto pairs = as<Pairs>(word_at(words, unit % 4));
    const auto half = as<Ints>(unit >= 4 ? pairs >> 8 : pairs & 0xFF);
#if defined(ULNA_NEON) || defined(ULNA_ARMV7)
    return as<Ints>(split_units(half));
#else
    return half;
#endif
  }

  ULNA_INLINE static Ints add(Ints sum, const std::byte* step, int offset, Ints codes) {
#if defined(ULNA_NEON) || defined(ULNA_ARMV7)
    return with_lane(step, offset, [&]<int Lane>(Ints units) {
      return dot_shorts_by_lane<Lane>(sum, units, codes);
    });
#else
    return dot_shorts(sum, broadcast_unit(step + offset), codes);
#endif
  }
};
#endif

#endif

/// The integer sums of `Rows` by `Count` strips.
template <class Dot, int Rows, int Count>
class CodeSums {
 public:
  static constexpr int half_bytes = step_rows / 2 * sizeof(typename Dot::Number);

  /// Adds the step of input at `step`, by that of each strip at `offset`.
  ULNA_INLINE void add(const std::byte* step, const StripGroup<Count>& group, int64_t offset) {
    ULNA_UNROLL
    for (int half = 0; half < 2; ++half) {
      if constexpr (by_blocks) {
        add_blocks(step, group, offset, half);
      } else {
        add_units(step, group, offset, half);
      }
    }
  }

  ULNA_INLINE Ints total(int row, int v) const {
    if constexpr (by_blocks) {
      const auto left = as<Longs>(sums_[row / 2 * 2][v]);
      const auto right = as<Longs>(sums_[row / 2 * 2 + 1][v]);
      return as<Ints>(Longs{left[row % 2], right[row % 2]});
    } else {
      return Dot::total(sums_[row][v]);
    }
  }

 private:
  static constexpr int unit_stride = Dot::splits_signs ? 2 * unit_bytes : unit_bytes;
  static constexpr int half_units = half_bytes / unit_stride;

  ULNA_INLINE void add_units(const std::byte* step, const StripGroup<Count>& group, int64_t offset,
                             int half) {
    ULNA_UNROLL
    for (int unit = 0; unit < half_units; ++unit) {
      Ints codes[Count];
      ULNA_UNROLL
      for (int v = 0; v < Count; ++v) {
        codes[v] = Dot::codes(group.at(v, offset), half * half_units + unit);
      }
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const int place = (half * Rows + r) * half_bytes + unit * unit_stride;
        ULNA_UNROLL
        for (int v = 0; v < Count; ++v) sums_[r][v] = Dot::add(sums_[r][v], step, place, codes[v]);
      }
    }
  }

#if defined(ULNA_NEON) && defined(__ARM_FEATURE_MATMUL_INT8)
  static constexpr bool by_blocks = Rows > 1;

  /// Each pair of rows has one block of sums for a strip's left two columns, and one for its right.
  ULNA_INLINE void add_blocks(const std::byte* step, const StripGroup<Count>& group, int64_t offset,
                              int half) {
    ULNA_UNROLL
    for (int v = 0; v < Count; ++v) {
      const Ints first = Dot::codes(group.at(v, offset), 2 * half);
      const Ints second = Dot::codes(group.at(v, offset), 2 * half + 1);
      const Ints sides[] = {vzip1q_s32(first, second), vzip2q_s32(first, second)};
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Ints pair = load<Ints>(step + (half * Rows + r / 2 * 2) * half_bytes);
        sums_[r][v] = dot_byte_blocks(sums_[r][v], pair, sides[r % 2]);
      }
    }
  }
#else
  static constexpr bool by_blocks = false;

  void add_blocks(const std::byte* step, const StripGroup<Count>& group, int64_t offset, int half);
#endif

  typename Dot::Sum sums_[Rows][Count]{};
};

}  // namespace ulna::kernels::ULNA_ISA
