#include "backends/cpu/kernels/generic/map_rows.hpp"
#include "backends/cpu/kernels/generic/math.hpp"
#include "backends/cpu/kernels/generic/rescale.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

using Float16s [[gnu::vector_size(vector_bytes / 2)]] = uint16_t;

ULNA_INLINE Ints centered(Ints widened, ByteEncoding encoding) {
  return (widened ^ encoding.flip) - encoding.zero_point;
}

/// The same as floats: an integer in the low bits of 2^23 needs no conversion.
ULNA_INLINE Floats centered_floats(Ints widened, ByteEncoding encoding) {
  return as<Floats>(widened ^ (as<int32_t>(0x1p23F) | encoding.flip)) -
         (0x1p23F + static_cast<float>(encoding.zero_point));
}

ULNA_INLINE Ints saturated(Floats x) {
  return nearest_integer(clamp(x, -saturating, saturating));
}

/// Encodes `compute(index, extent)` for each vector of `count` lanes.
template <class Compute>
ULNA_INLINE void encode_row(std::byte* to, int64_t count, ByteEncoding encoding, Compute compute) {
  int64_t i = 0;
  for (; i + vector_bytes <= count; i += vector_bytes) {
    const auto quarter = [&](int index) { return compute(i + index * lanes, Whole{}); };
    store(to + i, encode(quarter(0), quarter(1), quarter(2), quarter(3), encoding));
  }
  if (i == count) return;
  Ints rest[4]{};
  for_each_vector(count - i,
                  [&](int64_t j, auto extent) { rest[j / lanes] = compute(i + j, extent); });
  store_bytes(to + i, encode(rest[0], rest[1], rest[2], rest[3], encoding), 0, count - i);
}

/// Encodes `combine(a, b)` of the widened bytes of two inputs.
template <class Combine>
ULNA_INLINE void combine_bytes(const Map& map, ByteEncoding encoding, Combine combine) {
  for_each_row_pair<ByteRow>(map, [&](const auto& a, const auto& b, std::byte* to, int64_t count) {
    encode_row(to, count, encoding, [&](int64_t i, auto extent) {
      return combine(widen_bytes(a.at(i), extent), widen_bytes(b.at(i), extent));
    });
  });
}

/// Encodes `change(x)` of one 32-bit input.
template <class Change>
ULNA_INLINE void encode_words(const Map& map, ByteEncoding encoding, Change change) {
  for_each_row(map, [&](const std::byte* from, std::byte* to, int64_t count) {
    encode_row(to, count, encoding,
               [&](int64_t i, auto extent) { return change(load(from + 4 * i, extent)); });
  });
}

[[gnu::flatten]] void add(const Map& map, const MapConstants& constants) {
  const auto x = constants.inputs[0];
  const auto y = constants.inputs[1];
  combine_bytes(map, constants.output.encoding, [x, y](Ints a, Ints b) {
    return saturated(centered_floats(a, x.encoding) * x.multiplier +
                     centered_floats(b, y.encoding) * y.multiplier);
  });
}

[[gnu::flatten]] void multiply(const Map& map, const MapConstants& constants) {
  const ByteEncoding x = constants.inputs[0].encoding;
  const ByteEncoding y = constants.inputs[1].encoding;
  const float multiplier = constants.output.multiplier;
  combine_bytes(map, constants.output.encoding, [&](Ints a, Ints b) {
    return saturated(centered_floats(a, x) * centered_floats(b, y) * multiplier);
  });
}

/// Rounds an estimate that is within `margin` of what fixed-point arithmetic would round. Only near
/// a tie can the two differ, and only then is `exact()` worth its time.
template <class Exact>
ULNA_INLINE Ints round_or(Floats estimate, float margin, Exact exact) {
  estimate = clamp(estimate, -saturating, saturating);
  const Ints rounded = nearest_integer(estimate);
  if (any_greater(abs(estimate - to_floats(rounded)), floats(0.5F - margin))) [[unlikely]] {
    return exact();
  }
  return rounded;
}

/// More than three float roundings of a number below 256.
constexpr float float_error = 0x1p-13F;

template <bool Subtracts>
[[gnu::flatten]] void exact_sum(const Map& map, const MapConstants& constants) {
  const MapConstants::Scaled x = constants.inputs[0];
  const MapConstants::Scaled y = constants.inputs[1];
  const FixedRescale first(x.fixed);
  const FixedRescale second(y.fixed);
  const FixedRescale result(constants.output.fixed);
  const int shift = constants.left_shift;
  // With a shift of 20, this also covers the roundings of the fixed-point steps.
  const float margin =
      shift < 20 ? 1 : float_error * (x.multiplier + __builtin_fabsf(y.multiplier));
  combine_bytes(map, constants.output.encoding, [&](Ints a, Ints b) {
    const Floats estimate = multiply_add(centered_floats(a, x.encoding), floats(x.multiplier),
                                         centered_floats(b, y.encoding) * y.multiplier);
    return round_or(estimate, margin, [&] {
      a = first.attenuate(centered(a, x.encoding) << shift);
      b = second.attenuate(centered(b, y.encoding) << shift);
      return result.attenuate(Subtracts ? a - b : a + b);
    });
  });
}

[[gnu::flatten]] void exact_multiply(const Map& map, const MapConstants& constants) {
  const ByteEncoding x = constants.inputs[0].encoding;
  const ByteEncoding y = constants.inputs[1].encoding;
  const auto [mantissa, exponent] = constants.output.fixed;
  const FixedRescale result(constants.output.fixed);
  const float multiplier = __builtin_ldexpf(static_cast<float>(mantissa), exponent - 31);
  // Rounding twice moves each tie towards zero by half of the first rounding's step.
  const float nudge = exponent < 0 ? __builtin_ldexpf(0.5F, exponent) : 0;
  combine_bytes(map, constants.output.encoding, [&](Ints a, Ints b) {
    const Floats product = centered_floats(a, x) * centered_floats(b, y);
    const Floats estimate =
        multiply_add(product, floats(multiplier), with_sign_of(product, floats(nudge)));
    return round_or(estimate, float_error,
                    [&] { return result.attenuate(result.amplify(nearest_integer(product))); });
  });
}

template <bool TiesAway>
[[gnu::flatten]] void quantize(const Map& map, const MapConstants& constants) {
  const float scale = constants.alpha;
  encode_words(map, constants.output.encoding, [&](Floats x) {
    x /= scale;
    x = abs(x) <= infinity ? clamp(x, -saturating, saturating) : Floats{};
    if constexpr (TiesAway) {
      // The float below one half, so that nothing short of a tie carries.
      return __builtin_convertvector(x + with_sign_of(x, floats(0x1.fffffep-2F)), Ints);
    }
    return nearest_integer(x);
  });
}

[[gnu::flatten]] void rescale(const Map& map, const MapConstants& constants) {
  const float multiplier = constants.output.multiplier;
  encode_words(map, constants.output.encoding,
               [&](Floats x) { return saturated(to_floats(as<Ints>(x)) * multiplier); });
}

/// Stores `convert(from, extent)` for each vector of elements of `Size` bytes.
template <int Size, class Convert>
ULNA_INLINE void decode(const Map& map, Convert convert) {
  for_each_row(map, [&](const std::byte* from, std::byte* to, int64_t count) {
    for_each_vector(count, [&](int64_t i, auto extent) {
      store(to + 4 * i, convert(from + Size * i, extent), extent);
    });
  });
}

void dequantize(const Map& map, const MapConstants& constants) {
  const MapConstants::Scaled input = constants.inputs[0];
  decode<1>(map, [&](const std::byte* from, auto extent) {
    return centered_floats(widen_bytes(from, extent), input.encoding) * input.multiplier;
  });
}

void int32_to_float(const Map& map, const MapConstants& /*constants*/) {
  decode<4>(map, [](const std::byte* from, auto extent) {
    return to_floats(as<Ints>(load(from, extent)));
  });
}

void widen(const Map& map, const MapConstants& constants) {
  const ByteEncoding encoding = constants.inputs[0].encoding;
  decode<1>(map, [&](const std::byte* from, auto extent) {
    return centered(widen_bytes(from, extent), encoding);
  });
}

void multiply_int32(const Map& map, const MapConstants& /*constants*/) {
  for_each_row_pair<WordRow>(map, [](const auto& a, const auto& b, std::byte* to, int64_t count) {
    for_each_vector(count, [&](int64_t i, auto extent) {
      store(to + 4 * i, as<Words>(load(a.at(i), extent)) * as<Words>(load(b.at(i), extent)),
            extent);
    });
  });
}

void float16_to_float(const Map& map, const MapConstants& /*constants*/) {
  decode<2>(map, [](const std::byte* from, auto extent) {
    Float16s float16s{};
    copy_few<vector_bytes / 2>(&float16s, from, 2 * extent.count);
    return widen_float16s(&float16s);
  });
}

void float_to_float16(const Map& map, const MapConstants& /*constants*/) {
  for_each_row(map, [&](const std::byte* from, std::byte* to, int64_t count) {
    for_each_vector(count, [&](int64_t i, auto extent) {
      const Floats x = load(from + 4 * i, extent);
      const Floats size = minimum(floats(65536), abs(x));
      const Words bits = as<Words>(size);
      const Words normal = (bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
      // Adding one half leaves a denormal's bits at the bottom, already rounded.
      const Words denormal = as<Words>(size + 0.5F) - as<uint32_t>(0.5F);
      const Words result = size < 0x1p-14F ? denormal
                           : size <= 65536 ? normal
                                           : splat<Words>(0x7E00);
      const auto float16s =
          __builtin_convertvector(result | (as<Words>(x) >> 16 & 0x8000), Float16s);
      copy_few<vector_bytes / 2>(to + 2 * i, &float16s, 2 * extent.count);
    });
  });
}

void look_up_all(const Map& map, const MapConstants& constants) {
  // A copy, which the stores can't alias.
  std::byte table[256];
  __builtin_memcpy(table, constants.table, sizeof table);
  for_each_row(map, [&](const std::byte* from, std::byte* to, int64_t count) {
    map_bytes(from, to, count, [&](Bytes indices) { return look_up(table, indices); });
  });
}

template <auto Holds>
void compare(const Map& map, const MapConstants& /*constants*/) {
  for_each_row_pair<WordRow>(map, [&](const auto& a, const auto& b, std::byte* to, int64_t count) {
    encode_row(to, count, {}, [&](int64_t i, auto extent) -> Ints {
      return Holds(load(a.at(i), extent), load(b.at(i), extent)) & 1;
    });
  });
}

void select(const Map& map, const MapConstants& /*constants*/) {
  for (int64_t row = 0; row < map.rows; ++row) {
    const ByteRow conditions(map.inputs[0], row);
    const WordRow yes(map.inputs[1], row);
    const WordRow no(map.inputs[2], row);
    std::byte* const to = map.output + row * map.output_stride;
    for_each_vector(map.columns, [&](int64_t i, auto extent) {
      const Floats a = load(yes.at(i), extent);
      const Floats b = load(no.at(i), extent);
      store(to + 4 * i, widen_bytes(conditions.at(i), extent) != 0 ? a : b, extent);
    });
  }
}

}  // namespace

const ByteMaps byte_maps{
    .add = add,
    .multiply = multiply,
    .exact_add = exact_sum<false>,
    .exact_subtract = exact_sum<true>,
    .exact_multiply = exact_multiply,
    .quantize = quantize<false>,
    .exact_quantize = quantize<true>,
    .dequantize = dequantize,
    .rescale = rescale,
    .look_up = look_up_all,
    .equal = compare<[](Floats a, Floats b) { return a == b; }>,
    .not_equal = compare<[](Floats a, Floats b) { return a != b; }>,
    .less = compare<[](Floats a, Floats b) { return a < b; }>,
    .less_equal = compare<[](Floats a, Floats b) { return a <= b; }>,
    .select = select,
    .int32_to_float = int32_to_float,
    .float16_to_float = float16_to_float,
    .float_to_float16 = float_to_float16,
    .widen = widen,
    .multiply_int32 = multiply_int32,
};

}  // namespace ulna::kernels::ULNA_ISA
