#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

// From 32-bit integers to 8-bit results.

namespace ulna::kernels::ULNA_ISA {

/// Anything this large saturates an 8-bit result.
inline constexpr float saturating = 1024;

/// Gives bytes that have their zero point clamped, and as they are stored.
ULNA_INLINE Bytes encode(Bytes bytes, ByteEncoding encoding) {
  return least(greatest(bytes, splat<Bytes>(encoding.min)), splat<Bytes>(encoding.max)) ^
         encoding.flip;
}

/// The same for four vectors that lack it.
ULNA_INLINE Bytes encode(Ints a, Ints b, Ints c, Ints d, ByteEncoding encoding) {
  return encode(narrow(a, b, c, d, encoding.zero_point), encoding);
}

#if defined(ULNA_NEON) || defined(ULNA_ARMV7)

// The two classes below, from instructions that round as they multiply and shift.

class Attenuation {
 public:
  ULNA_INLINE Attenuation(Ints mantissas, Ints right) : mantissas_(mantissas), shifts_(-right) {}

  ULNA_INLINE Ints operator()(Ints x) const {
    const Ints high = vqrdmulhq_s32(x, mantissas_);
    return vrshlq_s32(vqaddq_s32(high, (high & shifts_) >> 31), shifts_);
  }

 private:
  Ints mantissas_;
  Ints shifts_;
};

class RectifiedRescale {
 public:
  ULNA_INLINE RectifiedRescale(Ints mantissas, Ints exponents, bool twice)
      : mantissas_(mantissas), exponents_(exponents), twice_(twice) {}

  ULNA_INLINE Ints operator()(Ints x) const {
    const Ints high = twice_ ? vqrdmulhq_s32(x, mantissas_) : vqdmulhq_s32(x, mantissas_);
    return vrshlq_s32(high, exponents_);
  }

 private:
  Ints mantissas_;
  Ints exponents_;
  bool twice_;
};

#else

ULNA_INLINE Ints odd_lanes(Ints x) {
  return as<Ints>(as<Longs>(x) >> 32);
}

/// Multiplies by `mantissas` / 2^31 and rounds, then divides by 2^`right` and rounds again.
class Attenuation {
 public:
  ULNA_INLINE Attenuation(Ints mantissas, Ints right)
      : even_(mantissas),
        odd_(odd_lanes(mantissas)),
        right_(right),
        dropped_(as<Ints>((splat<Words>(1) << as<Words>(right)) - 1)) {}

  ULNA_INLINE Ints operator()(Ints x) const {
    constexpr uint64_t half = uint64_t{1} << 30;
    const Ints even = as<Ints>((multiply_even(x, even_) + half) >> 31);
    const Ints odd = as<Ints>((multiply_even(odd_lanes(x), odd_) + half) << 1);
    const Ints high = shuffle<[](int lane) { return lane + lane % 2 * lanes; }>(even, odd);
    // Ties go away from zero, so a negative number needs one more before it rounds up.
    const Ints whole = high >> right_;
    return (high & dropped_) + (high >> 31) > dropped_ >> 1 ? whole + 1 : whole;
  }

 private:
  Ints even_;
  Ints odd_;
  Ints right_;
  Ints dropped_;
};

/// Where ties below zero don't matter, both of the roundings of `Attenuation` can be added at
/// once. Without the first, this is a single rounding, for either sign.
class RectifiedRescale {
 public:
  ULNA_INLINE RectifiedRescale(Ints mantissas, Ints exponents, bool twice)
      : even_(mantissas),
        odd_(odd_lanes(mantissas)),
        even_halves_(halves(-exponents, twice)),
        odd_halves_(halves(odd_lanes(-exponents), twice)),
        shift_(~exponents & 31) {}

  ULNA_INLINE Ints operator()(Ints x) const {
    const Ints even = as<Ints>(multiply_even(x, even_) + even_halves_);
    const Ints odd = as<Ints>(multiply_even(odd_lanes(x), odd_) + odd_halves_);
    return shuffle<[](int lane) { return (lane | 1) + lane % 2 * lanes; }>(even, odd) >> shift_;
  }

 private:
  ULNA_INLINE static Longs halves(Ints shifts, bool twice) {
    constexpr uint64_t half = uint64_t{1} << 30;
    return (twice ? half : 0) + (splat<Longs>(half) << (as<Longs>(shifts) & 31));
  }

  Ints even_;
  Ints odd_;
  Longs even_halves_;
  Longs odd_halves_;
  Ints shift_;
};

#endif

/// A multiplier for each lane, applied as `fixed_point::rescale` applies one.
class FixedRescale {
 public:
  ULNA_INLINE FixedRescale(Ints mantissas, Ints exponents)
      : left_(greatest(exponents, Ints{})), attenuation_(mantissas, left_ - exponents) {}

  ULNA_INLINE explicit FixedRescale(FixedMultiplier multiplier)
      : FixedRescale(splat<Ints>(multiplier.mantissa), splat<Ints>(multiplier.exponent)) {}

  /// The first step, which multipliers below 1 may skip.
  ULNA_INLINE Ints amplify(Ints x) const {
    const Ints limit = splat<Ints>(INT32_MAX) >> left_;
    return as<Ints>(as<Words>(least(greatest(x, ~limit), limit)) << as<Words>(left_));
  }

  ULNA_INLINE Ints attenuate(Ints x) const { return attenuation_(x); }

 private:
  Ints left_;
  Attenuation attenuation_;
};

}  // namespace ulna::kernels::ULNA_ISA
