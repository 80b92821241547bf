// AMX's kernel, on the plain form of its tiles.

#include <vector>

#include <gtest/gtest.h>

#define ULNA_ISA tested
#include "backends/cpu/kernels/amx/plain_tiles.hpp"
#include "backends/cpu/kernels/amx/tile_gemm.hpp"
#include "tests/backends/table/cases.hpp"

namespace ulna::kernels::tested {
namespace {

using test::Draw;

Ints dot_of_bytes(Ints sums, Ints inputs, Ints weights) {
  for (int i = 0; i < vector_bytes; ++i)
    sums[i / 4] += as<Bytes>(inputs)[i] * static_cast<int8_t>(as<Bytes>(weights)[i]);
  return sums;
}

template <class T>
std::vector<T> drawn(Draw& draw, int64_t count, int64_t low, int64_t high) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(draw.between(low, high));
  return values;
}

template <class T>
std::byte* start_of(std::vector<T>& values) {
  return reinterpret_cast<std::byte*>(values.data());
}

/// Windows over an image, with nothing to spare after any operand.
Gemm windows(Draw& draw, std::vector<Run>& runs) {
  const int64_t units = draw.between(1, 13);
  runs.resize(draw.between(1, 3));
  for (int64_t i = 0; i < std::ssize(runs); ++i) runs[i] = {i * 200, units};
  Gemm gemm{.stride = draw.between(1, 9) * unit_bytes,
            .width = draw.between(1, 19),
            .gap = draw.one_of({0, 8, 44}),
            .runs = runs.data(),
            .run_count = std::ssize(runs)};
  gemm.rows = gemm.width * draw.between(1, 3);
  gemm.results.columns = draw.between(1, 4 * lanes);
  gemm.results.stride = (gemm.results.columns + 1) * unit_bytes;
  return gemm;
}

int64_t row_start(const Gemm& gemm, int64_t row) {
  return row * gemm.stride + row / gemm.width * gemm.gap;
}

/// `Input` and `Weight` are the numbers in a unit. Results start as their own residual.
template <class Tiles, class Result, class Input, class Weight>
void check_products(int seed) {
  constexpr int64_t numbers = unit_bytes / sizeof(Input);
  constexpr bool is_float = std::is_same_v<Result, float>;
  Draw draw(seed);
  std::vector<Run> runs;
  Gemm gemm = windows(draw, runs);
  const int64_t columns = gemm.results.columns;
  const int64_t width = (columns + lanes - 1) / lanes * lanes;
  const int64_t units = runs[0].units;
  const int64_t end = row_start(gemm, gemm.rows - 1) + runs.back().offset + units * unit_bytes;
  auto inputs = drawn<Input>(draw, end / sizeof(Input), 0, 255);
  auto weights = drawn<Weight>(draw, gemm.run_count * units * width * numbers, -128, 127);
  auto biases = drawn<Result>(draw, width, -999, 999);
  auto offsets = drawn<int32_t>(draw, width, -9, 9);
  auto row_sums = drawn<int32_t>(draw, gemm.rows + Tiles::most_rows, 0, 999);
  auto results = drawn<Result>(draw, gemm.rows * (columns + 1), -99, 99);

  std::vector<Result> expected = results;
  for (int64_t i = 0; i < gemm.rows * columns; ++i) {
    const int64_t row = i / columns;
    const int64_t column = i % columns;
    Result& sum = expected[i + row];
    sum = biases[column] + (is_float ? sum : static_cast<Result>(offsets[column] * row_sums[row]));
    for (int64_t k = 0; k < gemm.run_count * units * numbers; ++k) {
      const int64_t start = row_start(gemm, row) + runs[k / (units * numbers)].offset;
      sum += inputs[start / sizeof(Input) + k % (units * numbers)] *
             weights[(k / numbers * width + column) * numbers + k % numbers];
    }
  }

  gemm.input = start_of(inputs);
  gemm.weights = start_of(weights);
  gemm.row_sums = row_sums.data();
  gemm.results.residual = gemm.results.data = start_of(results);
  gemm.results.residual_stride = gemm.results.stride;
  gemm.results.residual_columns = is_float ? columns : 0;
  const EpilogueParams epilogue{.bias = start_of(biases), .weight_offsets = offsets.data()};
  TileGemm<Tiles>(gemm, epilogue, tile_units<Tiles>(gemm)).run();
  ASSERT_EQ(results, expected) << "seed " << seed;
}

TEST(TileGemm, SumsBytesOverAnyWindows) {
  for (int seed = 0; seed < 100; ++seed)
    check_products<PlainTiles<Ints, dot_of_bytes>, int32_t, uint8_t, int8_t>(seed);
}

Floats dot_of_floats(Floats sums, Floats inputs, Floats weights) {
  return sums + inputs * weights;
}

TEST(TileGemm, AddsAResidualOnceWhereBlocksOverlap) {
  for (int seed = 0; seed < 100; ++seed)
    check_products<PlainTiles<Floats, dot_of_floats>, float, float, float>(seed);
}

}  // namespace
}  // namespace ulna::kernels::tested
