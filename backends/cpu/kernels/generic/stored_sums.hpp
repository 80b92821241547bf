#pragma once

#include "backends/cpu/kernels/generic/tile.hpp"

// One copy of the epilogue, for the sums that tiles of any shape leave in memory.

namespace ulna::kernels::ULNA_ISA {

/// The sums for some rows and columns of a call's results. A row may be read to a vector's end.
struct StoredSums {
  const std::byte* data;
  int64_t stride;
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

/// The usual epilogue, for `Vectors` at the left of `sums`, which it then leaves out.
template <int Vectors>
ULNA_INLINE void rescale_columns(StoredSums& sums, const Results& results,
                                 const EpilogueParams& epilogue) {
  constexpr int together = 4 / Vectors;
  constexpr int row_bytes = Vectors * lanes;
  const ByteEncoding encoding = epilogue.encoding;
  const int64_t stride = results.stride;
  Floats multipliers[Vectors];
  ULNA_UNROLL
  for (int v = 0; v < Vectors; ++v)
    multipliers[v] = load(epilogue.multipliers + results.channel + sums.column + v * lanes);
  const std::byte* from = sums.data;
  std::byte* to = results.data + sums.row * stride + sums.column;
  const auto finish = [&](int rows) {
    const auto result = [&](int i) {
      const std::byte* const sum = from + i / Vectors % rows * sums.stride;
      return nearest_integer(to_floats(load<Ints>(sum + i % Vectors * vector_bytes)) *
                             multipliers[i % Vectors]);
    };
    const Bytes bytes = encode(result(0), result(1), result(2), result(3), encoding);
    ULNA_UNROLL
    for (int r = 0; r < rows; ++r, to += stride, from += sums.stride)
      __builtin_memcpy(to, reinterpret_cast<const char*>(&bytes) + r * row_bytes, row_bytes);
  };
  int64_t left = sums.rows;
  for (; left >= together; left -= together) finish(together);
  for (; left > 0; --left) finish(1);
  sums.data += Vectors * vector_bytes;
  sums.column += row_bytes;
  sums.columns -= row_bytes;
}

template <class Sum>
ULNA_INLINE void finish_any(const StoredSums& sums, const Results& results,
                            const EpilogueParams& epilogue) {
  constexpr int height = 8;
  for (int64_t column = 0; column < sums.columns; column += lanes) {
    for (int64_t row = 0; row < sums.rows; row += height) {
      Tile<Sum, height, 1> tile(epilogue, results, sums.column + column);
      const std::byte* from = sums.data + row * sums.stride + column * unit_bytes;
      ULNA_UNROLL
      for (int r = 0; r < height; ++r) {
        tile.at(r, 0) = load<Sum>(from);
        if (row + r + 1 < sums.rows) from += sums.stride;
      }
      tile.store_results(sums.row + row, sums.rows - row,
                         least<int64_t>(sums.columns - column, lanes));
    }
  }
}

/// The sums already have their bias.
template <class Sum>
[[gnu::noinline, gnu::flatten]] void finish_sums(const StoredSums& all, const Results& results,
                                                 const EpilogueParams& epilogue) {
  StoredSums sums{all.data, all.stride, all.row, all.rows, all.column, all.columns};
  if constexpr (std::is_same_v<Sum, Ints>) {
    if (epilogue.rescaling == Rescaling::nearest && !epilogue.amplifies) {
      while (sums.columns >= 4 * lanes) rescale_columns<4>(sums, results, epilogue);
      if (sums.columns >= 2 * lanes) rescale_columns<2>(sums, results, epilogue);
      if (sums.columns >= lanes) rescale_columns<1>(sums, results, epilogue);
    }
  }
  finish_any<Sum>(sums, results, epilogue);
}

/// As `tile.store_results`. Only the usual epilogues of integers are inline.
template <class Sum, int Rows, int Vectors>
ULNA_INLINE void finish_tile(Tile<Sum, Rows, Vectors>& tile, int64_t row, int64_t rows,
                             int64_t last) {
  if constexpr (std::is_same_v<Sum, Floats>) {
    tile.store_results(row, rows, last);
  } else if (!tile.try_storing_quickly(row, rows, last)) {
    Ints sums[Rows][Vectors];
    ULNA_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i)
      sums[i / Vectors][i % Vectors] = tile.at(i / Vectors, i % Vectors);
    finish_sums<Ints>({reinterpret_cast<const std::byte*>(sums), sizeof sums[0], row,
                       least<int64_t>(rows, Rows), tile.column(), (Vectors - 1) * lanes + last},
                      tile.results(), tile.epilogue());
  }
}

}  // namespace ulna::kernels::ULNA_ISA
