#include "backends/cpu/kernels/generic/lanes.hpp"
#include "backends/cpu/kernels/generic/transpose.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

/// Rows of one word each.
template <class Word>
ULNA_INLINE void copy_words(const Block& block) {
  constexpr int64_t size = sizeof(Word);
  if (block.from_stride == 0 && block.to_stride == size && block.rows * size >= vector_bytes) {
    using Vector [[gnu::vector_size(vector_bytes)]] = Word;
    const Vector words = load<Word>(block.from) + Vector{};
    const int64_t last = block.rows * size - vector_bytes;
    for (int64_t i = 0; i < last; i += vector_bytes) store(block.to + i, words);
    return store(block.to + last, words);
  }
#pragma GCC unroll 4
  for (int64_t row = 0; row < block.rows; ++row) {
    store(block.to + row * block.to_stride, load<Word>(block.from + row * block.from_stride));
  }
}

[[gnu::noinline]] void copy(const Block& shared) {
  const Block block = shared;
  switch (block.columns) {
    case 1: return copy_words<uint8_t>(block);
    case 2: return copy_words<uint16_t>(block);
    case 4: return copy_words<uint32_t>(block);
    case 8: return copy_words<uint64_t>(block);
    default: break;
  }
  for (int64_t row = 0; row < block.rows; ++row) {
    const std::byte* from = block.from + row * block.from_stride;
    std::byte* to = block.to + row * block.to_stride;
    if (block.columns < 2 * vector_bytes) {
      copy_few(to, from, block.columns);
    } else {
      __builtin_memcpy(to, from, block.columns);
    }
  }
}

/// Too thin for squares: a few planes to or from pixels, as at the two ends of an image model.
template <int Planes, class Word>
ULNA_INLINE bool try_planes(const Block& block) {
  constexpr int64_t size = sizeof(Word);
  // A word may stand for four 8-bit weights, which lie anywhere in their file.
  typedef Word Loose __attribute__((aligned(1), may_alias));
  const Loose* __restrict from = reinterpret_cast<const Loose*>(block.from);
  Loose* __restrict to = reinterpret_cast<Loose*>(block.to);
  if (block.rows == Planes && block.to_stride == size * Planes) {
    const int64_t plane = block.from_stride / size;
#pragma omp simd
    for (int64_t i = 0; i < block.columns; ++i) {
      ULNA_UNROLL
      for (int p = 0; p < Planes; ++p) to[i * Planes + p] = from[p * plane + i];
    }
    return true;
  }
  if (block.columns == Planes && block.from_stride == size * Planes) {
    const int64_t plane = block.to_stride / size;
#pragma omp simd
    for (int64_t i = 0; i < block.rows; ++i) {
      ULNA_UNROLL
      for (int p = 0; p < Planes; ++p) to[p * plane + i] = from[i * Planes + p];
    }
    return true;
  }
  return false;
}

template <class Word>
ULNA_INLINE bool try_thin(const Block& block) {
  return try_planes<2, Word>(block) || try_planes<3, Word>(block) || try_planes<4, Word>(block);
}

/// Calls `visit(from, to)` for squares of `Side` elements of `Size` bytes, which overlap at the
/// block's far edges.
template <int Side, int Size, class Visit>
ULNA_INLINE void for_each_square(const Block& block, Visit visit) {
  // So many rows that each cache line of the result is written at one go.
  constexpr int64_t band = greatest(Side, 64 / Size);
  for (int64_t top = 0; top < block.rows; top += band) {
    for (int64_t left = 0; left < block.columns; left += Side) {
      const int64_t column = least(left, block.columns - Side);
      for (int64_t next = top; next < least(top + band, block.rows); next += Side) {
        const int64_t row = least(next, block.rows - Side);
        visit(block.from + row * block.from_stride + column * Size,
              block.to + column * block.to_stride + row * Size);
      }
    }
  }
}

/// The lanes of one half of `a` and `b`, in turn.
template <int Half, class Row>
ULNA_INLINE Row zip(Row a, Row b) {
  constexpr int side = lanes_of<Row>;
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(a, b, (Half * side / 2 + Lane / 2 + Lane % 2 * side)...);
  }(std::make_integer_sequence<int, side>{});
}

/// By squares of 16 bytes, or else one word at a time.
template <class Word>
[[gnu::flatten]] void transpose_words(const Block& shared) {
  const Block block = shared;
  constexpr int size = sizeof(Word);
  constexpr int side = 16 / size;
  if (block.rows < side || block.columns < side) {
    const bool is_wide = block.rows < block.columns;
    for (int64_t i = 0; i < (is_wide ? block.rows : block.columns); ++i) {
      copy(is_wide ? Block{block.from + i * block.from_stride, size, block.to + i * size,
                           block.to_stride, block.columns, size}
                   : Block{block.from + i * size, block.from_stride, block.to + i * block.to_stride,
                           size, block.rows, size});
    }
    return;
  }
  using Row [[gnu::vector_size(16)]] = Word;
  for_each_square<side, size>(block, [&](const std::byte* from, std::byte* to) {
    Row rows[side];
    ULNA_UNROLL
    for (int i = 0; i < side; ++i) rows[i] = load<Row>(from + i * block.from_stride);
    // Each perfect shuffle rotates the bits of an element's index by one.
    ULNA_UNROLL
    for (int round = 1; round < side; round *= 2) {
      Row next[side];
      ULNA_UNROLL
      for (int i = 0; i < side / 2; ++i) {
        next[2 * i] = zip<0>(rows[i], rows[i + side / 2]);
        next[2 * i + 1] = zip<1>(rows[i], rows[i + side / 2]);
      }
      ULNA_UNROLL
      for (int i = 0; i < side; ++i) rows[i] = next[i];
    }
    ULNA_UNROLL
    for (int i = 0; i < side; ++i) store(to + i * block.to_stride, rows[i]);
  });
}

void transpose_bytes(const Block& shared) {
  const Block block = shared;
  if (!try_thin<uint8_t>(block)) transpose_words<uint8_t>(block);
}

void transpose(const Block& shared) {
  const Block block = shared;
  if (try_thin<float>(block)) return;
  if (lanes == 4 || block.rows < lanes || block.columns < lanes)
    return transpose_words<uint32_t>(block);
  for_each_square<lanes, 4>(block, [&](const std::byte* from, std::byte* to) {
    Floats square[lanes];
    ULNA_UNROLL
    for (int i = 0; i < lanes; ++i) square[i] = load(from + i * block.from_stride);
    transpose_square(square);
    ULNA_UNROLL
    for (int i = 0; i < lanes; ++i) store(to + i * block.to_stride, square[i]);
  });
}

template <class Word>
[[gnu::flatten]] void interleave(const Block& shared, const std::byte* second,
                                 int64_t second_stride) {
  constexpr int size = sizeof(Word);
  constexpr int side = 16 / size;
  using Row [[gnu::vector_size(16)]] = Word;
  const Block block = shared;
  for (int64_t row = 0; row < block.rows; ++row, second += second_stride) {
    const std::byte* const first = block.from + row * block.from_stride;
    std::byte* const to = block.to + row * block.to_stride;
    if (block.columns < side) {
      copy({first, size, to, 2 * size, block.columns, size});
      copy({second, size, to + size, 2 * size, block.columns, size});
      continue;
    }
    cover(0, block.columns, side, [&](int64_t i) {
      const Row a = load<Row>(first + i * size);
      const Row b = load<Row>(second + i * size);
      store(to + 2 * i * size, zip<0>(a, b));
      store(to + (2 * i + side) * size, zip<1>(a, b));
    });
  }
}

}  // namespace

const Moves moves{.copy = copy,
                  .transpose = transpose,
                  .transpose_bytes = transpose_bytes,
                  .transpose_shorts = transpose_words<uint16_t>,
                  .interleave = interleave<uint32_t>,
                  .interleave_bytes = interleave<uint8_t>};

}  // namespace ulna::kernels::ULNA_ISA
