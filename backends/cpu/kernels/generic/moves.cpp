#include "backends/cpu/kernels/generic/transpose.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {

void copy(const Block& shared) {
  const Block block = shared;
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

void transpose_bytes(const Block& shared) {
  const Block block = shared;
  if (try_thin<uint8_t>(block)) return;
  // Strips of rows, whose cache lines serve many columns.
  constexpr int64_t strip = 64;
  for (int64_t first = 0; first < block.rows; first += strip) {
    for (int64_t column = 0; column < block.columns; ++column) {
      for (int64_t row = first; row < least(first + strip, block.rows); ++row) {
        block.to[column * block.to_stride + row] = block.from[row * block.from_stride + column];
      }
    }
  }
}

[[gnu::flatten]] void transpose(const Block& shared) {
  const Block block = shared;
  if (try_thin<float>(block)) return;
  for_each_vector(block.rows, [&](int64_t row, auto rows) {
    for_each_vector(block.columns, [&](int64_t column, auto columns) {
      const std::byte* from = block.from + row * block.from_stride + 4 * column;
      std::byte* to = block.to + column * block.to_stride + 4 * row;
      Floats square[lanes];
      ULNA_UNROLL
      for (int i = 0; i < lanes; ++i) {
        square[i] = i < rows.count ? load(from + i * block.from_stride, columns) : Floats{};
      }
      transpose_square(square);
      ULNA_UNROLL
      for (int i = 0; i < lanes; ++i) {
        if (i < columns.count) store(to + i * block.to_stride, square[i], rows);
      }
    });
  });
}

}  // namespace

const Moves moves{.copy = copy, .transpose = transpose, .transpose_bytes = transpose_bytes};

}  // namespace ulna::kernels::ULNA_ISA
