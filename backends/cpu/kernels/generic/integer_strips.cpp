#include "backends/cpu/kernels/generic/code_dots.hpp"

// Quantised input is laid out in the order in which a tile reads it:
//
//   for each tile of rows
//     for each row, what its zero point takes off a result for each unit of the column's sum
//     for each stretch, which is as many steps of one block as a `Dot` can sum
//       each row's scale, and then the negated sum of each row's numbers
//       where signs are split, the sum of the sizes of each row's negative numbers
//       its steps

namespace ulna::kernels::ULNA_ISA {
namespace {

/// The size of the tile that starts at row `first` of `count`. It may have some rows to spare.
template <class Dot>
int tile_rows_for(int64_t count, int64_t first) {
  if (count == 1) return 1;
  return count - first <= Dot::tile_rows / 2 ? Dot::tile_rows / 2 : Dot::tile_rows;
}

/// What each row has at the start of a stretch.
template <class Dot>
constexpr int64_t header_bytes = Dot::splits_signs ? 12 : 8;

ULNA_INLINE int64_t steps_of(const StripFormat& format) {
  return (format.block + step_rows - 1) / step_rows;
}

template <class Dot>
int64_t quantized_row_bytes(const StripFormat& format) {
  const int64_t steps = steps_of(format);
  const int64_t stretches = (steps + Dot::most_steps - 1) / Dot::most_steps;
  const int64_t blocks = (format.depth + format.block - 1) / format.block;
  return 4 + blocks * (header_bytes<Dot> * stretches +
                       steps * step_rows * int64_t{sizeof(typename Dot::Number)});
}

// ---- Quantising ----

/// How one block of a row becomes 8-bit numbers.
struct Quantizer {
  float scale;
  float inverse;
  int32_t zero_point = 0;

  ULNA_INLINE Quantizer(const float* block, int64_t count, bool asymmetric) {
    constexpr float least_range = 0x1p-100F;
    // Without their signs, the bits of floats are in the order of their sizes, NaNs at the top.
    Ints sizes{};
    for_each_vector(count, [&](int64_t i, auto extent) {
      sizes = greatest(sizes, as<Ints>(abs(load(block + i, extent))));
    });
    const float size = fold_lanes(as<Floats>(sizes), [](Floats a, Floats b) {
      return as<Floats>(greatest(as<Ints>(a), as<Ints>(b)));
    })[0];
    float range = size;
    float lowest = 0;
    if (asymmetric && size < infinity) {
      Floats low{};
      Floats high{};
      for_each_vector(count, [&](int64_t i, auto extent) {
        low = minimum(low, load(block + i, extent));
        high = maximum(high, load(block + i, extent));
      });
      lowest = fold_lanes(low, [](Floats a, Floats b) { return minimum(a, b); })[0];
      range = fold_lanes(high, [](Floats a, Floats b) { return maximum(a, b); })[0] - lowest;
    }
    const float steps = asymmetric ? 255 : 127;
    const bool finite = range < infinity;
    scale = finite ? greatest(range, least_range) / steps : __builtin_nanf("");
    inverse = finite ? steps / greatest(range, least_range) : 0;
    if (asymmetric) zero_point = INT8_MIN - nearest_integer(floats(lowest * inverse))[0];
  }

  /// For one step, of which `count` numbers exist. Adds them to `sum`, and those below 0 to
  /// `negatives` too.
  template <class Dot>
  ULNA_INLINE auto operator()(const float* from, int64_t count, Ints& sum, Ints& negatives) const {
    Ints numbers[4]{};
    ULNA_UNROLL
    for (int i = 0; i < step_rows / lanes; ++i) {
      const int64_t rest = least<int64_t>(greatest<int64_t>(count - i * lanes, 0), lanes);
      const Floats x =
          count >= step_rows ? load(from + i * lanes) : load_lanes(from + i * lanes, rest);
      const Ints rounded = nearest_integer(inverse == 0 ? Floats{} : x * inverse);
      numbers[i] = least(rounded + zero_point, splat<Ints>(INT8_MAX));
      sum += numbers[i];
      negatives += least(numbers[i], Ints{});
    }
    using Step [[gnu::vector_size(step_rows)]] = int8_t;
    using Wide [[gnu::vector_size(step_rows * sizeof(typename Dot::Number))]] =
        typename Dot::Number;
    const Bytes bytes = narrow(numbers[0], numbers[1], numbers[2], numbers[3], 128) ^ 0x80;
    Step step = load<Step>(&bytes);
    if constexpr (Dot::splits_words) {
      step =
          __builtin_shufflevector(step, step, 0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
    }
    if constexpr (Dot::splits_signs) {
      using Unsigned [[gnu::vector_size(step_rows)]] = uint8_t;
      using Units [[gnu::vector_size(step_rows)]] = uint32_t;
      const auto signs = as<Unsigned>(step < 0);
      const auto sizes = as<Units>((as<Unsigned>(step) ^ signs) - signs);
      const auto flips = as<Units>(signs ^ uint8_t{Dot::code_offset});
      return __builtin_shufflevector(sizes, flips, 0, 4, 1, 5, 2, 6, 3, 7);
    } else {
      return __builtin_convertvector(step, Wide);
    }
  }
};

/// Writes row `r` of a tile of `rows`.
template <class Dot>
ULNA_INLINE void quantize_row(const StripFormat& format, const float* from, bool asymmetric,
                              std::byte* to, int r, int rows) {
  constexpr int half_bytes = CodeSums<Dot, 1, 1>::half_bytes;
  const int64_t steps = steps_of(format);
  std::byte* const offset = to + 4 * r;
  to += 4 * rows;
  for (int64_t top = 0; top < format.depth; top += format.block) {
    const int64_t count = least(format.block, format.depth - top);
    const Quantizer quantizer(from + top, count, asymmetric);
    store(offset, -quantizer.scale * static_cast<float>(quantizer.zero_point));
    for (int64_t step = 0; step < steps;) {
      std::byte* const header = to;
      to += header_bytes<Dot> * rows;
      Ints sum{};
      Ints negatives{};
      for (const int64_t end = least(step + Dot::most_steps, steps); step < end; ++step) {
        const int64_t first = least(step * step_rows, count);
        const auto numbers =
            quantizer.operator()<Dot>(from + top + first, count - first, sum, negatives);
        const auto* halves = reinterpret_cast<const char*>(&numbers);
        __builtin_memcpy(to + r * half_bytes, halves, half_bytes);
        __builtin_memcpy(to + (rows + r) * half_bytes, halves + half_bytes, half_bytes);
        to += 2 * rows * half_bytes;
      }
      store(header + 4 * r, quantizer.scale);
      const auto total = [](Ints x) {
        return fold_lanes(to_floats(x), [](Floats a, Floats b) { return a + b; })[0];
      };
      store(header + 4 * (rows + r), total(-sum));
      if constexpr (Dot::splits_signs)
        store(header + 4 * (2 * rows + r), static_cast<int32_t>(total(-negatives)));
    }
  }
}

template <class Dot>
[[gnu::flatten]] void quantize_tiles(const StripFormat& shared, const InputRows& input,
                                     bool asymmetric, std::byte* to) {
  // A copy, which the stores can't alias.
  const StripFormat format = shared;
  const int64_t row_bytes = quantized_row_bytes<Dot>(format);
  for (int64_t first = 0; first < input.count; first += Dot::tile_rows) {
    const int rows = tile_rows_for<Dot>(input.count, first);
    std::byte* const tile = to + first * row_bytes;
    if (first + rows > input.count) __builtin_memset(tile, 0, rows * row_bytes);
    for (int r = 0; r < rows && first + r < input.count; ++r) {
      const auto* from = reinterpret_cast<const float*>(input.data + (first + r) * input.stride);
      quantize_row<Dot>(format, from, asymmetric, tile, r, rows);
    }
  }
}

// ---- Multiplying ----

/// Adds the scaled sums of one stretch, whose input began at `header`, of the block at `block`.
template <class Dot, int Rows, int Count>
ULNA_INLINE void add_scaled(Floats (&totals)[Count][Rows], const CodeSums<Dot, Rows, Count>& sums,
                            const StripGroup<Count>& group, int64_t block,
                            const std::byte* header) {
  Floats scales[Count];
  Floats zero_points[Count];
  group.load_scales(block, scales);
  group.load_zero_points(block, zero_points);
  ULNA_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const Floats scale = floats(load<float>(header + 4 * r));
    const Floats negated_sum = floats(load<float>(header + 4 * (Rows + r)));
    ULNA_UNROLL
    for (int v = 0; v < Count; ++v) {
      Ints total = sums.total(r, v);
      if constexpr (Dot::splits_signs) total += load<int32_t>(header + 4 * (2 * Rows + r));
      const Floats centered =
          multiply_add(zero_points[v] - Dot::code_offset, negated_sum, to_floats(total));
      totals[v][r] = multiply_add(centered, scales[v] * scale, totals[v][r]);
    }
  }
}

/// Goes down all the blocks. If `Paired`, each stretch is two steps, and needs no loop of its own.
/// Not inlined, so that `totals` stay in memory and leave the registers to the integer sums.
template <class Dot, int Rows, int Count, bool Paired>
[[gnu::noinline, gnu::flatten]] void add_stretches(Floats (&totals)[Count][Rows],
                                                   const StripGroup<Count>& shared,
                                                   const std::byte* input) {
  using Sums = CodeSums<Dot, Rows, Count>;
  constexpr int step_bytes = Dot::bits / 2 * vector_bytes;
  const StripGroup<Count> group = shared;
  const StripFormat& format = group.format();
  int64_t block = 0;
  int64_t offset = format.words_offset;
  while (block != format.strip_bytes) {
    const int64_t end = block + format.block_bytes;
    const std::byte* const header = input;
    input += header_bytes<Dot> * Rows;
    Sums sums;
    const auto add_step = [&](int64_t at) {
      sums.add(input, group, at);
      input += 2 * Rows * Sums::half_bytes;
    };
    if constexpr (Paired) {
      add_step(offset);
      add_step(offset + step_bytes);
      offset += 2 * step_bytes;
    } else {
      const int64_t stop = least(end, offset + Dot::most_steps * step_bytes);
      do {
        add_step(offset);
        offset += step_bytes;
      } while (offset != stop);
    }
    add_scaled(totals, sums, group, block, header);
    if (offset == end) {
      block = end;
      offset += format.words_offset;
    }
  }
}

template <class Dot, int Rows, int Count>
void multiply_tile(const StripGroup<Count>& group, const std::byte* input, int64_t row,
                   const StripProduct& product, const EpilogueParams& epilogue) {
  fetch_results<Rows>(group, row, product.results);
  Floats totals[Count][Rows];
  ULNA_UNROLL
  for (int v = 0; v < Count; ++v) {
    const Floats sums =
        product.column_sums ? load(product.column_sums + group.column(v)) : Floats{};
    ULNA_UNROLL
    for (int r = 0; r < Rows; ++r) totals[v][r] = sums * load<float>(input + 4 * r);
  }
  const int64_t steps = steps_of(group.format());
  if (steps == 2 || (Dot::most_steps == 2 && steps % 2 == 0)) {
    add_stretches<Dot, Rows, Count, true>(totals, group, input + 4 * Rows);
  } else {
    add_stretches<Dot, Rows, Count, false>(totals, group, input + 4 * Rows);
  }
  store_group(totals, group, row, product, epilogue);
}

template <class Dot>
void multiply_tiles(const StripFormat& format, const StripProduct& product,
                    const EpilogueParams& epilogue) {
  const InputRows& input = product.input;
  if (input.count == 1) {
    return for_each_group<streams>(format, product, [&](const StripGroup<streams>& group) {
      multiply_tile<Dot, 1>(group, input.data, 0, product, epilogue);
    });
  }
  const int64_t row_bytes = quantized_row_bytes<Dot>(format);
  for_each_group<2>(format, product, [&](const StripGroup<2>& group) {
    for (int64_t row = 0; row < input.count; row += Dot::tile_rows) {
      const auto multiply = tile_rows_for<Dot>(input.count, row) == Dot::tile_rows
                                ? multiply_tile<Dot, Dot::tile_rows, 2>
                                : multiply_tile<Dot, Dot::tile_rows / 2, 2>;
      multiply(group, input.data + row * row_bytes, row, product, epilogue);
    }
  });
}

template <class Dot>
constexpr IntegerStrips integer_strips{.tile_rows = Dot::tile_rows,
                                       .row_bytes = quantized_row_bytes<Dot>,
                                       .quantize = quantize_tiles<Dot>,
                                       .multiply = multiply_tiles<Dot>};

}  // namespace

const IntegerStrips nibble_strips = integer_strips<CodeDot<4>>;
const IntegerStrips byte_strips = integer_strips<CodeDot<8>>;

}  // namespace ulna::kernels::ULNA_ISA
