#include "backends/cpu/kernels/blockwise.hpp"
#include "backends/cpu/kernels/generic/math.hpp"
#include "backends/cpu/kernels/generic/rescale.hpp"
#include "backends/cpu/kernels/simd/conversions.hpp"

// Each function here takes a kernel's constants, and gives what computes one of its blocks.

namespace ulna::kernels::ULNA_ISA {
namespace {

/// A kernel whose blocks are four vectors of lanes, or one of bytes.
template <auto Prepare, uint8_t Output, uint8_t... Inputs>
constexpr MapKernel in_quarters = blockwise<{vector_bytes, Output, {Inputs...}}, Prepare>;

/// Adding this rounds to an integer, and leaves it in the low bits.
constexpr float rounder = 0x1.8p23F;
constexpr float small_limit = SmallSums::result_limit;

ULNA_INLINE Ints centered(Ints widened, ByteEncoding encoding) {
  return (widened ^ encoding.flip) - encoding.zero_point;
}

/// The same for a quarter of a block, as floats: an integer in the low bits of 2^23 needs no
/// conversion.
ULNA_INLINE Floats centered_floats(const std::byte* block, int quarter, ByteEncoding encoding) {
#if defined(ULNA_NEON)
  // All but the last step are shared between quarters.
  const Bytes bytes = load<Bytes>(block) ^ encoding.flip;
  const uint16x8_t half = quarter < 2 ? vmovl_u8(vget_low_u8(bytes)) : vmovl_high_u8(bytes);
  const Words base = as<Words>(floats(0x1p23F));
  const Words bits =
      quarter % 2 == 0 ? vaddw_u16(base, vget_low_u16(half)) : vaddw_high_u16(base, half);
#else
  const Ints bits = widen_bytes(block + quarter * lanes) ^ (as<int32_t>(0x1p23F) | encoding.flip);
#endif
  return as<Floats>(bits) - (0x1p23F + static_cast<float>(encoding.zero_point));
}

ULNA_INLINE Ints saturated(Floats x) {
  return nearest_integer(clamp(x, -saturating, saturating));
}

/// Writes the bytes for what `compute` makes of each quarter of a block.
template <class Compute>
ULNA_INLINE void encode_block(std::byte* to, ByteEncoding encoding, Compute compute) {
  store(to, encode(compute(0), compute(1), compute(2), compute(3), encoding));
}

/// The same for `compute`'s floats, rounded. `AreSmall` says that they are less than `small_limit`
/// in size, and so need neither converting nor saturating to 16 bits.
template <bool AreSmall, class Compute>
ULNA_INLINE void round_block(std::byte* to, ByteEncoding encoding, Compute compute) {
#if defined(ULNA_NEON)
  if constexpr (AreSmall) {
    const auto half = [&](int first) {
      return low_halves(as<Ints>(compute(first) + rounder),
                        as<Ints>(compute(first + 1) + rounder)) +
             int16_t{encoding.zero_point};
    };
    return store(to, encode(vqmovun_high_s16(vqmovun_s16(half(0)), half(2)), encoding));
  }
#endif
  encode_block(to, encoding, [&](int i) { return nearest_integer(compute(i)); });
}

/// Stores `convert(from)` for each vector of elements of `Size` bytes.
template <int Size, class Convert>
ULNA_INLINE auto decoding(Convert convert) {
  return [=](const BlockOperands& at) {
    ULNA_UNROLL
    for (int i = 0; i < 4; ++i)
      store(at.to + i * vector_bytes, convert(at.from[0] + i * Size * lanes));
  };
}

// ---- 8-bit arithmetic ----

/// The products of a quarter of two blocks, each less its zero point.
ULNA_INLINE Floats centered_products(const BlockOperands& at, int quarter, ByteEncoding x,
                                     ByteEncoding y) {
#if defined(ULNA_NEON)
  const auto half = [&](const std::byte* block, ByteEncoding encoding) {
    const Bytes bytes = load<Bytes>(block) ^ encoding.flip;
    const auto zero_point = splat<Bytes>(encoding.zero_point);
    return as<int16x8_t>(quarter < 2 ? vsubl_u8(vget_low_u8(bytes), vget_low_u8(zero_point))
                                     : vsubl_high_u8(bytes, zero_point));
  };
  const int16x8_t a = half(at.from[0], x);
  const int16x8_t b = half(at.from[1], y);
  const Ints base = as<Ints>(floats(rounder));
  return as<Floats>(quarter % 2 == 0 ? vmlal_s16(base, vget_low_s16(a), vget_low_s16(b))
                                     : vmlal_high_s16(base, a, b)) -
         rounder;
#else
  return centered_floats(at.from[0], quarter, x) * centered_floats(at.from[1], quarter, y);
#endif
}

template <bool AreSmall>
ULNA_INLINE auto sums(const MapConstants& constants) {
  return [x = constants.inputs[0], y = constants.inputs[1],
          encoding = constants.output.encoding](const BlockOperands& at) {
    round_block<AreSmall>(at.to, encoding, [&](int i) {
      return centered_floats(at.from[0], i, x.encoding) * x.multiplier +
             centered_floats(at.from[1], i, y.encoding) * y.multiplier;
    });
  };
}

template <bool AreSmall>
ULNA_INLINE auto products(const MapConstants& constants) {
  const ByteEncoding x = constants.inputs[0].encoding;
  const ByteEncoding y = constants.inputs[1].encoding;
  // With this much, any product but 0 saturates, and none overflows.
  const float multiplier = least(constants.output.multiplier, saturating);
  return [=, encoding = constants.output.encoding](const BlockOperands& at) {
    round_block<AreSmall>(at.to, encoding,
                          [&](int i) { return centered_products(at, i, x, y) * multiplier; });
  };
}

/// For results that are at most `largest` in size.
template <auto Small, auto Any>
ULNA_INLINE void map_pairs(float largest, const Map& map, const MapConstants& constants) {
  if constexpr (is_arm) {
    if (largest < small_limit) return in_quarters<Small, 1, 1, 1>(map, constants);
  }
  in_quarters<Any, 1, 1, 1>(map, constants);
}

void add(const Map& map, const MapConstants& constants) {
  const float steps = __builtin_fabsf(constants.inputs[0].multiplier) +
                      __builtin_fabsf(constants.inputs[1].multiplier);
  map_pairs<sums<true>, sums<false>>(UINT8_MAX * steps, map, constants);
}

void multiply(const Map& map, const MapConstants& constants) {
  const float steps = __builtin_fabsf(constants.output.multiplier);
  map_pairs<products<true>, products<false>>(UINT8_MAX * UINT8_MAX * steps, map, constants);
}

/// Rounds `estimate(quarter)`, which is within `margin` of what `exact(quarter)` rounds, unless it
/// saturates. Only near a tie can the two differ, and only then is the latter worth its time.
template <class Estimate, class Exact>
ULNA_INLINE void encode_estimates(std::byte* to, ByteEncoding encoding, float margin,
                                  Estimate estimate, Exact exact) {
  Ints rounded[4];
  // As integers, so that NaN is the greatest.
  Ints doubt{};
  ULNA_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Floats x = clamp(estimate(i), -saturating, saturating);
    rounded[i] = as<Ints>(as<Words>(x + rounder) - as<uint32_t>(rounder));
    doubt = greatest(doubt, as<Ints>(abs(x - (x + rounder - rounder))));
  }
  if (any_above(doubt, 0.5F - margin)) [[unlikely]] {
    Ints settled[4];
    for (int i = 0; i < 4; ++i) settled[i] = exact(i);
    return encode_block(to, encoding, [&](int i) { return settled[i]; });
  }
  encode_block(to, encoding, [&](int i) { return rounded[i]; });
}

/// More than three float roundings of a number below 256.
constexpr float float_error = 0x1p-13F;

template <bool Subtracts>
ULNA_INLINE auto exact_sum(const MapConstants& constants) {
  const MapConstants::Scaled x = constants.inputs[0];
  const MapConstants::Scaled y = constants.inputs[1];
  const FixedRescale first(x.fixed);
  const FixedRescale second(y.fixed);
  const FixedRescale result(constants.output.fixed);
  const int shift = constants.left_shift;
  // With a shift of 20, this also covers the roundings of the fixed-point steps.
  const float margin =
      shift < 20 ? 1 : float_error * (x.multiplier + __builtin_fabsf(y.multiplier));
  return [=, encoding = constants.output.encoding](const BlockOperands& at) {
    const auto term = [&](int input, int i) { return widen_bytes(at.from[input] + i * lanes); };
    const auto estimate = [&](int i) {
      return multiply_add(centered_floats(at.from[0], i, x.encoding), floats(x.multiplier),
                          centered_floats(at.from[1], i, y.encoding) * y.multiplier);
    };
    encode_estimates(at.to, encoding, margin, estimate, [&](int i) {
      const Ints a = first.attenuate(centered(term(0, i), x.encoding) << shift);
      const Ints b = second.attenuate(centered(term(1, i), y.encoding) << shift);
      return result.attenuate(Subtracts ? a - b : a + b);
    });
  };
}

ULNA_INLINE auto exact_multiply(const MapConstants& constants) {
  const ByteEncoding x = constants.inputs[0].encoding;
  const ByteEncoding y = constants.inputs[1].encoding;
  const auto [mantissa, exponent] = constants.output.fixed;
  const FixedRescale result(constants.output.fixed);
  const float multiplier = __builtin_ldexpf(static_cast<float>(mantissa), exponent - 31);
  // Rounding twice moves each tie towards zero by half of the first rounding's step.
  const float nudge = exponent < 0 ? __builtin_ldexpf(0.5F, exponent) : 0;
  return [=, encoding = constants.output.encoding](const BlockOperands& at) {
    const auto product = [&](int i) { return centered_products(at, i, x, y); };
    const auto estimate = [&](int i) {
      return multiply_add(product(i), floats(multiplier), with_sign_of(product(i), floats(nudge)));
    };
    encode_estimates(at.to, encoding, float_error, estimate, [&](int i) {
      return result.attenuate(result.amplify(nearest_integer(product(i))));
    });
  };
}

// ---- To and from 8 bits ----

/// `x / scale` within limits that int32 can hold, and then rounded. NaN gives 0.
template <bool TiesAway>
ULNA_INLINE Ints steps_of(Floats x, float scale, float min, float max) {
  x /= scale;
  x = abs(x) <= infinity ? clamp(x, min, max) : Floats{};
  if constexpr (TiesAway) {
    // The float below one half, so that nothing short of a tie carries.
    return __builtin_convertvector(x + with_sign_of(x, floats(0x1.fffffep-2F)), Ints);
  }
  return nearest_integer(x);
}

/// A quotient lies between two products. Only if those round apart is it worth dividing.
template <bool TiesAway>
ULNA_INLINE auto quantize(const MapConstants& constants) {
  const float scale = constants.alpha;
  // Where the reciprocal would overflow or vanish, NaN sends every block to the division.
  const float reciprocal = scale > 0x1p-120F && scale < 0x1p120F ? 1 / scale : __builtin_nanf("");
  const Floats lesser = floats(reciprocal * (1 - 0x1p-21F));
  const Floats greater = floats(reciprocal * (1 + 0x1p-21F));
  return [=, encoding = constants.output.encoding](const BlockOperands& at) {
    Ints steps[4];
    Words gaps{};
    ULNA_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Floats x = load(at.from[0] + i * vector_bytes);
      const Floats rounded = multiply_add(x, lesser, floats(rounder));
      steps[i] = as<Ints>(as<Words>(rounded) - as<uint32_t>(rounder));
      // What is too large to round in this way, or isn't finite, leaves a gap too.
      gaps |= as<Words>(multiply_add(x, greater, floats(rounder)) - rounded);
    }
    if (!any_above(as<Ints>(gaps) & INT32_MAX, 0)) [[likely]]
      return store(at.to, encode(steps[0], steps[1], steps[2], steps[3], encoding));
    // Reading again spares the usual case from keeping its inputs.
    const std::byte* from = at.from[0];
    keep_in_register(from);
    encode_block(at.to, encoding, [&](int i) {
      return steps_of<TiesAway>(load(from + i * vector_bytes), scale, -saturating, saturating);
    });
  };
}

ULNA_INLINE auto rescale(const MapConstants& constants) {
  return [output = constants.output](const BlockOperands& at) {
    encode_block(at.to, output.encoding, [&](int i) {
      return saturated(to_floats(load<Ints>(at.from[0] + i * vector_bytes)) * output.multiplier);
    });
  };
}

ULNA_INLINE auto dequantize(const MapConstants& constants) {
  return [input = constants.inputs[0]](const BlockOperands& at) {
    Floats quarters[4];
    ULNA_UNROLL
    for (int i = 0; i < 4; ++i) quarters[i] = centered_floats(at.from[0], i, input.encoding);
    ULNA_UNROLL
    for (int i = 0; i < 4; ++i) store(at.to + i * vector_bytes, quarters[i] * input.multiplier);
  };
}

ULNA_INLINE auto widen(const MapConstants& constants) {
  return decoding<1>([encoding = constants.inputs[0].encoding](const std::byte* from) {
    return centered(widen_bytes(from), encoding);
  });
}

ULNA_INLINE auto look_up_block(const MapConstants& constants) {
  return [table = constants.table](const BlockOperands& at) {
    store(at.to, look_up(table, load<Bytes>(at.from[0])));
  };
}

// ---- 16 bits ----

/// Stores `compute(quarter)`, which int16 holds, with the bits of `flip` inverted.
template <class Compute>
ULNA_INLINE void encode_shorts(std::byte* to, int16_t flip, Compute compute) {
  const Shorts low = narrow_to_shorts(compute(0), compute(1));
  const Shorts high = narrow_to_shorts(compute(2), compute(3));
  store(to, low ^ flip);
  store(to + vector_bytes, high ^ flip);
}

/// The numbers, less `offset`. `flip` makes them unsigned.
ULNA_INLINE Floats shorts_as_floats(const std::byte* from, uint32_t flip, float offset) {
  return as<Floats>(widen_shorts(from) ^ (as<uint32_t>(0x1p23F) | flip)) -
         (0x1p23F + static_cast<float>(flip) + offset);
}

template <bool Multiplies>
ULNA_INLINE auto combine_shorts(const MapConstants& constants) {
  return [c = constants](const BlockOperands& at) {
    encode_shorts(at.to, 0, [&](int i) {
      const Floats a = shorts_as_floats(at.from[0] + 2 * i * lanes, 0x8000, 0);
      const Floats b = shorts_as_floats(at.from[1] + 2 * i * lanes, 0x8000, 0);
      const Floats result = Multiplies ? a * b * c.output.multiplier
                                       : a * c.inputs[0].multiplier + b * c.inputs[1].multiplier;
      return nearest_integer(clamp(result, c.min, c.max));
    });
  };
}

template <bool TiesAway>
ULNA_INLINE auto quantize_shorts(const MapConstants& constants) {
  // A uint16 is made as the int16 that is 2^15 less.
  const int32_t shift = constants.min < 0 ? 0 : INT16_MIN;
  const int32_t offset = static_cast<int32_t>(constants.beta) + shift;
  return [=, c = constants](const BlockOperands& at) {
    encode_shorts(at.to, static_cast<int16_t>(shift), [&](int i) {
      const Floats x = load(at.from[0] + i * vector_bytes);
      return steps_of<TiesAway>(x, c.alpha, c.min - c.beta, c.max - c.beta) + offset;
    });
  };
}

ULNA_INLINE auto dequantize_shorts(const MapConstants& constants) {
  return decoding<2>([c = constants](const std::byte* from) {
    return shorts_as_floats(from, c.min < 0 ? 0x8000 : 0, c.beta) * c.alpha;
  });
}

ULNA_INLINE auto float16_to_float(const MapConstants& /*constants*/) {
  return decoding<2>([](const std::byte* from) { return widen_float16s(from); });
}

ULNA_INLINE auto float_to_float16(const MapConstants& /*constants*/) {
  return [](const BlockOperands& at) {
    for (int i = 0; i < 4; ++i) {
      store_float16s(at.to + 2 * i * lanes, load(at.from[0] + i * vector_bytes));
    }
  };
}

// ---- 32 bits ----

ULNA_INLINE auto int32_to_float(const MapConstants& /*constants*/) {
  return decoding<4>([](const std::byte* from) { return to_floats(load<Ints>(from)); });
}

ULNA_INLINE auto multiply_int32(const MapConstants& /*constants*/) {
  return [](const BlockOperands& at) {
    ULNA_UNROLL
    for (int i = 0; i < 4 * vector_bytes; i += vector_bytes) {
      store(at.to + i, load<Words>(at.from[0] + i) * load<Words>(at.from[1] + i));
    }
  };
}

template <auto Holds>
ULNA_INLINE auto compare(const MapConstants& /*constants*/) {
  return [](const BlockOperands& at) {
    encode_block(at.to, {}, [&](int i) -> Ints {
      return Holds(load(at.from[0] + i * vector_bytes), load(at.from[1] + i * vector_bytes)) & 1;
    });
  };
}

template <auto Holds>
constexpr MapKernel comparison = in_quarters<compare<Holds>, 1, 4, 4>;

ULNA_INLINE auto select(const MapConstants& /*constants*/) {
  return [](const BlockOperands& at) {
    ULNA_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Floats yes = load(at.from[1] + i * vector_bytes);
      const Floats no = load(at.from[2] + i * vector_bytes);
      store(at.to + i * vector_bytes, widen_bytes(at.from[0] + i * lanes) != 0 ? yes : no);
    }
  };
}

}  // namespace

const ByteMaps byte_maps{
    .add = add,
    .multiply = multiply,
    .exact_add = in_quarters<exact_sum<false>, 1, 1, 1>,
    .exact_subtract = in_quarters<exact_sum<true>, 1, 1, 1>,
    .exact_multiply = in_quarters<exact_multiply, 1, 1, 1>,
    .quantize = in_quarters<quantize<false>, 1, 4>,
    .exact_quantize = in_quarters<quantize<true>, 1, 4>,
    .dequantize = in_quarters<dequantize, 4, 1>,
    .rescale = in_quarters<rescale, 1, 4>,
    .look_up = in_quarters<look_up_block, 1, 1>,
    .equal = comparison<[](Floats a, Floats b) { return a == b; }>,
    .not_equal = comparison<[](Floats a, Floats b) { return a != b; }>,
    .less = comparison<[](Floats a, Floats b) { return a < b; }>,
    .less_equal = comparison<[](Floats a, Floats b) { return a <= b; }>,
    .select = in_quarters<select, 4, 1, 4, 4>,
    .int32_to_float = in_quarters<int32_to_float, 4, 4>,
    .float16_to_float = in_quarters<float16_to_float, 4, 2>,
    .float_to_float16 = in_quarters<float_to_float16, 2, 4>,
    .widen = in_quarters<widen, 4, 1>,
    .multiply_int32 = in_quarters<multiply_int32, 4, 4, 4>,
    .add_shorts = in_quarters<combine_shorts<false>, 2, 2, 2>,
    .multiply_shorts = in_quarters<combine_shorts<true>, 2, 2, 2>,
    .quantize_shorts = in_quarters<quantize_shorts<false>, 2, 4>,
    .exact_quantize_shorts = in_quarters<quantize_shorts<true>, 2, 4>,
    .dequantize_shorts = in_quarters<dequantize_shorts, 4, 2>,
};

}  // namespace ulna::kernels::ULNA_ISA
