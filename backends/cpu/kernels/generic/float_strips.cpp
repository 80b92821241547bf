#include "backends/cpu/kernels/generic/strips.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

/// Calls `visit(row, weights)` for each row of the block at `offset`, whose first is `row`. The
/// weights have lost their zero points, but are not yet scaled.
template <Storage Codes, int Count, class Visit>
ULNA_INLINE void widen_block(const StripFormat& format, const StripGroup<Count>& group,
                             int64_t offset, int64_t row, Visit visit) {
  const int64_t end = least(row + format.block, format.depth);
  int64_t word = offset + format.words_offset;
  Floats weights[Count];
  if constexpr (Codes == Storage::nibbles || Codes == Storage::bytes) {
    constexpr int bits = Codes == Storage::nibbles ? 4 : 8;
    constexpr int per_word = 32 / bits;
    Floats zero_points[Count];
    group.load_zero_points(offset, zero_points);
    const auto widen_field = [&](int field) {
      ULNA_UNROLL
      for (int v = 0; v < Count; ++v) {
        const Words codes = load<Words>(group.at(v, word)) >> (field * bits) & ((1 << bits) - 1);
        weights[v] = to_floats(as<Ints>(codes)) - zero_points[v];
        keep_in_register(weights[v]);
      }
      visit(row + field, weights);
    };
    for (; row + per_word <= end; row += per_word, word += vector_bytes) {
      ULNA_UNROLL
      for (int field = 0; field < per_word; ++field) widen_field(field);
    }
    for (int field = 0; row + field < end; ++field) widen_field(field);
  } else {
    for (; row < end; ++row, word += Codes == Storage::float32 ? vector_bytes : vector_bytes / 2) {
      ULNA_UNROLL
      for (int v = 0; v < Count; ++v) weights[v] = load_numbers<Codes>(group.at(v, word));
      visit(row, weights);
    }
  }
}

/// Computes one tile, from `row` on.
template <Storage Codes, int Rows, int Count>
[[gnu::noinline, gnu::flatten]] void multiply_float_tile(const StripGroup<Count>& shared,
                                                         int64_t row, const StripProduct& product,
                                                         const EpilogueParams& epilogue) {
  const StripGroup<Count> group = shared;
  const StripFormat& format = group.format();
  const InputRows& input = product.input;
  const std::byte* rows[Rows];
  ULNA_UNROLL
  for (int r = 0; r < Rows; ++r)
    rows[r] = input.data + least(row + r, input.count - 1) * input.stride;

  fetch_results<Rows>(group, row, product.results);
  Floats totals[Count][Rows]{};
  int64_t offset = 0;
  for (int64_t top = 0; top < format.depth; top += format.block, offset += format.block_bytes) {
    Floats sums[Count][Rows]{};
    widen_block<Codes>(format, group, offset, top, [&](int64_t k, const Floats(&weights)[Count]) {
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Floats x = floats(load<float>(rows[r] + 4 * k));
        ULNA_UNROLL
        for (int v = 0; v < Count; ++v) {
          Floats sum = multiply_add(x, weights[v], sums[v][r]);
          keep_in_register(sum);
          sums[v][r] = sum;
        }
      }
    });
    Floats scales[Count];
    group.load_scales(offset, scales);
    ULNA_UNROLL
    for (int v = 0; v < Count; ++v) {
      ULNA_UNROLL
      for (int r = 0; r < Rows; ++r)
        totals[v][r] = multiply_add(sums[v][r], scales[v], totals[v][r]);
    }
  }
  store_group(totals, group, row, product, epilogue);
}

template <Storage Codes>
void multiply_float_tiles(const StripFormat& format, const StripProduct& product,
                          const EpilogueParams& epilogue) {
  const int64_t rows = product.input.count;
  if (rows == 1) {
    return for_each_group<streams>(format, product, [&](const StripGroup<streams>& group) {
      multiply_float_tile<Codes, 1>(group, 0, product, epilogue);
    });
  }
  // Integer codes need too many registers for the taller tile.
  constexpr int tall = Codes == Storage::nibbles || Codes == Storage::bytes ? 4 : 6;
  for_each_group<2>(format, product, [&](const StripGroup<2>& group) {
    for (int64_t row = 0; row < rows;) {
      const int64_t left = rows - row;
      const bool is_tall = left > 8 || left == 5 || left == 6;
      const auto multiply =
          is_tall ? multiply_float_tile<Codes, tall, 2> : multiply_float_tile<Codes, 4, 2>;
      multiply(group, row, product, epilogue);
      row += is_tall ? tall : 4;
    }
  });
}

template <Storage Codes>
[[gnu::noinline, gnu::flatten]] void widen_pairs(const StripFormat& shared, const std::byte* strips,
                                                 int64_t count, float* panel) {
  // A copy, which the stores can't alias.
  const StripFormat format = shared;
  for (int64_t first = 0; first < count; first += 2) {
    const StripGroup<2> group(format, strips, count, first, 1);
    int64_t offset = 0;
    for (int64_t top = 0; top < format.depth; top += format.block, offset += format.block_bytes) {
      Floats scales[2];
      group.load_scales(offset, scales);
      widen_block<Codes>(format, group, offset, top, [&](int64_t k, const Floats(&weights)[2]) {
        ULNA_UNROLL
        for (int v = 0; v < 2; ++v) {
          store(panel + k * count * lanes + group.column(v), weights[v] * scales[v]);
        }
      });
    }
  }
}

/// Calls `visit.operator()<codes>()`.
template <class Visit>
ULNA_INLINE void with_codes(Storage codes, Visit visit) {
  switch (codes) {
    case Storage::nibbles: return visit.template operator()<Storage::nibbles>();
    case Storage::bytes: return visit.template operator()<Storage::bytes>();
    case Storage::float16: return visit.template operator()<Storage::float16>();
    case Storage::bfloat16: return visit.template operator()<Storage::bfloat16>();
    default: return visit.template operator()<Storage::float32>();
  }
}

void multiply_float_strips(const StripFormat& format, const StripProduct& product,
                           const EpilogueParams& epilogue) {
  with_codes(format.codes,
             [&]<Storage Codes>() { multiply_float_tiles<Codes>(format, product, epilogue); });
}

void widen_strips(const StripFormat& format, const std::byte* strips, int64_t count, float* panel) {
  with_codes(format.codes,
             [&]<Storage Codes>() { widen_pairs<Codes>(format, strips, count, panel); });
}

}  // namespace

const FloatStrips float_strips{.multiply = multiply_float_strips, .widen = widen_strips};

}  // namespace ulna::kernels::ULNA_ISA
