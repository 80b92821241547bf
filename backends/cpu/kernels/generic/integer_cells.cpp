#include "backends/cpu/kernels/generic/rescale.hpp"
#include "backends/cpu/kernels/recurrent.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

// ---- Activations, in the steps of ops/fixed_point/functions.cpp ----

ULNA_INLINE Shorts shorts(int value) {
  return splat<Shorts>(value);
}

/// The product of two numbers in Q0.15, with ties upwards. They must not both be -1.
ULNA_INLINE Shorts multiply_q15(Shorts a, Shorts b) {
#if defined(__AVX512F__)
  return as<Shorts>(_mm512_mulhrs_epi16(as<__m512i>(a), as<__m512i>(b)));
#elif defined(__AVX2__)
  return as<Shorts>(_mm256_mulhrs_epi16(as<__m256i>(a), as<__m256i>(b)));
#elif defined(ULNA_NEON) || defined(ULNA_ARMV7)
  return vqrdmulhq_s16(a, b);
#else
  using Wide [[gnu::vector_size(2 * vector_bytes)]] = int32_t;
  const Wide product = __builtin_convertvector(a, Wide) * __builtin_convertvector(b, Wide);
  return __builtin_convertvector((product + (1 << 14)) >> 15, Shorts);
#endif
}

/// Divides by a power of two, with ties away from zero.
template <class Vector>
ULNA_INLINE Vector shift_rounding(Vector x, int shift) {
  return (x + splat<Vector>(1 << (shift - 1)) + (x < 0)) >> shift;
}

ULNA_INLINE Shorts shift_saturating(Shorts x, int shift) {
  const Shorts limit = shorts(INT16_MAX >> shift);
  return x > limit ? shorts(INT16_MAX) : least(x, limit) << shift;
}

/// exp(x) for `x` from -1/4 to 0, by a Taylor series about -1/8.
ULNA_INLINE Shorts exp_near_zero(Shorts x) {
  constexpr int exp_at_centre = 28918;
  constexpr int third = 10923;
  const Shorts d = x + (1 << 12);
  const Shorts d2 = multiply_q15(d, d);
  const Shorts d3_and_d4 = multiply_q15(d2, d) + shift_rounding(multiply_q15(d2, d2), 2);
  const Shorts series = d + shift_rounding(multiply_q15(d3_and_d4, shorts(third)) + d2, 1);
  const Shorts rise = multiply_q15(shorts(exp_at_centre), series);
  return least(rise, shorts(INT16_MAX - exp_at_centre)) + exp_at_centre;
}

/// 2 / (1 + exp(-|x|)) in Q2.13, for any `x` but 0.
[[gnu::noinline]] Shorts twice_sigmoid_of_size(Shorts x, int integer_bits) {
  // exp(-1/4), exp(-1/2), exp(-1) and so on to exp(-8). The next rounds to 0.
  constexpr int factors[] = {25520, 19875, 12055, 4435, 600, 11};
  const int quarter = 1 << (13 - integer_bits);
  const Shorts negative = least(x, Shorts{}) - greatest(x, Shorts{});
  const Shorts rest = (negative & shorts(quarter - 1)) - shorts(quarter);
  const Shorts quarters = (rest - negative) >> (13 - integer_bits);
  Shorts power = exp_near_zero(rest << integer_bits);
  ULNA_UNROLL
  for (int bit = 0; bit < 6; ++bit) {
    const Shorts factor = shorts(factors[bit]);
    power = (quarters & shorts(1 << bit)) != 0 ? multiply_q15(power, factor) : power;
  }
  power = quarters < 64 ? power : Shorts{};

  // Newton's method, from 48/17 - 32/17 * midpoint.
  const Shorts midpoint = (power >> 1) + (1 << 14);
  Shorts inverse = multiply_q15(midpoint, shorts(-15420)) + 23130;
  ULNA_UNROLL
  for (int step = 0; step < 3; ++step) {
    const Shorts error = (1 << 13) - multiply_q15(midpoint, inverse);
    inverse += multiply_q15(inverse, error) * 4;
  }
  return inverse;
}

void integer_sigmoid(const int16_t* from, int16_t* to, int64_t count) {
  for (int64_t i = 0; i < count; i += 2 * int64_t{lanes}) {
    const auto x = load<Shorts>(from + i);
    const Shorts upper = shift_saturating(twice_sigmoid_of_size(x, 3), 1);
    store(to + i, x > 0 ? upper : x < 0 ? INT16_MAX - upper : shorts(1 << 14));
  }
}

void integer_tanh(const int16_t* from, int16_t* to, int64_t count, int integer_bits) {
  for (int64_t i = 0; i < count; i += 2 * int64_t{lanes}) {
    const auto x = load<Shorts>(from + i);
    // One more integer bit doubles the argument.
    const Shorts upper =
        shift_saturating(twice_sigmoid_of_size(x, integer_bits + 1) - (1 << 13), 2);
    store(to + i, x > 0 ? upper : x < 0 ? -upper : Shorts{});
  }
}

// ---- Sums, with 32 bits to a lane ----

ULNA_INLINE Ints load_int16s(const void* from) {
  return as<Ints>(widen_shorts(from) << 16) >> 16;
}

/// These two are for operands that aren't padded, of which `left` elements remain.
ULNA_INLINE Ints load_int16s(const int16_t* from, int64_t left) {
  if (left >= lanes) return load_int16s(from);
  const Bytes rest = load_bytes(from, 2 * left);
  return load_int16s(&rest);
}
ULNA_INLINE Ints load_int32s(const int32_t* from, int64_t left) {
  return left >= lanes ? load<Ints>(from) : as<Ints>(load_lanes(from, left));
}

ULNA_INLINE Ints limited(Ints x, int32_t min, int32_t max) {
  return least(greatest(x, splat<Ints>(min)), splat<Ints>(max));
}

ULNA_INLINE Ints to_int16_range(Ints x) {
  return limited(x, INT16_MIN, INT16_MAX);
}

/// They must be in its range.
ULNA_INLINE void store_int16s(int16_t* to, Ints x) {
  using Halves [[gnu::vector_size(vector_bytes / 2)]] = int16_t;
  store(to, __builtin_convertvector(x, Halves));
}

ULNA_INLINE Ints corrected(const IntegerProducts& products, int64_t index) {
  return as<Ints>(load<Words>(products.sums + index) + load<Words>(products.corrections + index));
}

/// The result is limited to what saturates any sum of int16 that it joins.
ULNA_INLINE Ints rescaled(Ints x, const FixedRescale& rescale) {
  return limited(rescale.attenuate(rescale.amplify(x)), -(1 << 16), 1 << 16);
}

[[gnu::flatten]] void sum_integer_gate(const IntegerGateSums& shared) {
  // A copy, which the stores can't alias.
  const IntegerGateSums gate = shared;
  const FixedRescale from_input(gate.from_input);
  const FixedRescale from_products(gate.from_products);
  const FixedRescale from_peephole(gate.from_peephole);
  for (int64_t i = 0; i < gate.units; i += lanes) {
    const int64_t left = gate.units - i;
    Ints sum = to_int16_range(rescaled(load_int32s(gate.inputs + i, left), from_input));
    sum = to_int16_range(sum + rescaled(corrected(gate.products, i), from_products));
    if (gate.from_peephole.mantissa != 0) {
      const Ints seen = load_int16s(gate.peephole + i, left) * load_int16s(gate.cell + i);
      sum = to_int16_range(sum + rescaled(seen, from_peephole));
    }
    store_int16s(gate.sums + i, sum);
  }
}

Moments integer_moments(const int16_t* values, int64_t count) {
  int64_t sum = 0;
  int64_t squares = 0;
#pragma omp simd reduction(+ : sum, squares)
  for (int64_t i = 0; i < count; ++i) {
    const int32_t square = values[i] * values[i];
    sum += values[i];
    squares += square;
  }
  return {sum, squares};
}

[[gnu::flatten]] void normalize_integers(const IntegerNorm& shared) {
  const IntegerNorm norm = shared;
  const FixedRescale inverse(norm.inverse_deviation);
  const FixedRescale to_gate(norm.to_gate);
  for (int64_t i = 0; i < norm.units; i += lanes) {
    const int64_t left = norm.units - i;
    int32_t values[lanes];
    int32_t scales[lanes];
    int32_t biases[lanes];
    store(values, inverse.attenuate(load_int16s(norm.sums + i) * 1024 - norm.mean));
    store(scales, load_int16s(norm.scales + i, left));
    store(biases, load_int32s(norm.biases + i, left));
#pragma omp simd
    for (int lane = 0; lane < lanes; ++lane) {
      // A double holds all of this exactly.
      const double y = static_cast<double>(values[lane]) * scales[lane] + biases[lane];
      const double rounded = (y + __builtin_copysign(512.0, y)) / 1024;
      values[lane] = static_cast<int32_t>(least(greatest(rounded, -0x1p31), 0x1p31 - 1));
    }
    store_int16s(norm.sums + i, to_int16_range(rescaled(load<Ints>(values), to_gate)));
  }
}

void blend_integers(const IntegerBlend& shared) {
  const IntegerBlend blend = shared;
  for (int64_t i = 0; i < blend.units; i += lanes) {
    const Ints keep = load_int16s(blend.keep + i);
    const Ints admit = blend.admit ? load_int16s(blend.admit + i) : INT16_MAX - keep;
    const Ints sum = shift_rounding(keep * load_int16s(blend.cell + i), 15) +
                     shift_rounding(admit * load_int16s(blend.candidate + i), 30 + blend.exponent);
    store_int16s(blend.cell + i, limited(sum, blend.min, blend.max));
  }
}

/// `sums(index)` gives a vector of them.
template <class Sums>
ULNA_INLINE void store_state(const IntegerState state, Sums sums) {
  const FixedRescale rescale(state.multiplier);
  for (int64_t i = 0; i < state.count; i += lanes) {
    const Ints x = limited(rescaled(sums(i), rescale) + state.zero_point, state.min, state.max);
    const Bytes bytes = narrow(x, x, x, x, 128) ^ 0x80;
    __builtin_memcpy(state.values + i, &bytes, lanes);
  }
}

[[gnu::flatten]] void store_products(const int16_t* a, const int16_t* b,
                                     const IntegerState& state) {
  store_state(state, [&](int64_t i) { return load_int16s(a + i) * load_int16s(b + i); });
}

[[gnu::flatten]] void store_projection(const IntegerProducts& products, const int32_t* bias,
                                       const IntegerState& state) {
  store_state(state, [&](int64_t i) {
    const Ints x = corrected(products, i);
    const Ints low = INT32_MIN - least(x, Ints{});
    const Ints high = INT32_MAX - greatest(x, Ints{});
    return x + least(greatest(load_int32s(bias + i, state.count - i), low), high);
  });
}

/// Lane `i` of the result is the sum of all the lanes of vector `i`, which wraps.
ULNA_INLINE Words sum_each(Words (&vectors)[lanes]) {
  ULNA_UNROLL
  for (int i = 0; i < lanes - 1; ++i) {
    // Each sum of two takes the place of the first vector that is done with.
    const Words a = vectors[2 * i % lanes];
    const Words b = vectors[(2 * i + 1) % lanes];
    vectors[i] = shuffle<[](int lane) { return 2 * lane; }>(a, b) +
                 shuffle<[](int lane) { return 2 * lane + 1; }>(a, b);
  }
  return vectors[lanes - 2];
}

/// Beside a sum that wraps, that of the terms' upper halves tells how large the true one is.
[[gnu::flatten]] void filter_integers(const int16_t* rows, const int16_t* weights,
                                      const int32_t* bias, int64_t length,
                                      const IntegerState& results) {
  store_state(results, [&](int64_t first) {
    Words wrapped[lanes];
    Words upper[lanes];
    for (int lane = 0; lane < lanes; ++lane) {
      const int64_t start = least(first + lane, results.count - 1) * length;
      Words sum{};
      Words high{};
      for (int64_t i = 0; i < length; i += lanes) {
        const Ints products = load_int16s(rows + start + i, length - i) *
                              load_int16s(weights + start + i, length - i);
        sum += as<Words>(products);
        high += as<Words>(products >> 16);
      }
      wrapped[lane] = sum;
      upper[lane] = high;
    }
    const Ints addends = load_int32s(bias + first, results.count - first);
    const Words sum = sum_each(wrapped) + as<Words>(addends);
    const Words high = sum_each(upper) + as<Words>(addends >> 16);
    const auto size = as<Ints>(high + ((sum - (high << 16)) >> 16));
    return size > INT16_MAX   ? splat<Ints>(INT32_MAX)
           : size < INT16_MIN ? splat<Ints>(INT32_MIN)
                              : as<Ints>(sum);
  });
}

}  // namespace

extern const IntegerCellKernels integer_cells{.sum_gate = sum_integer_gate,
                                              .moments = integer_moments,
                                              .normalize = normalize_integers,
                                              .sigmoid = integer_sigmoid,
                                              .tanh = integer_tanh,
                                              .blend = blend_integers,
                                              .store_products = store_products,
                                              .store_projection = store_projection,
                                              .filter = filter_integers};

}  // namespace ulna::kernels::ULNA_ISA
