#include "backends/cpu/products/filler.hpp"

#include <cmath>

namespace ulna::cpu {
namespace {

/// The most filters in a panel of any instruction set.
constexpr int64_t widest_panel = kernels::DotKernels::max_vectors * 16;

/// The product for one row alone.
kernels::Gemm row_of(kernels::Gemm gemm, int64_t row) {
  gemm.input += row * gemm.stride + row / gemm.width * gemm.gap;
  gemm.rows = 1;
  gemm.upcoming_bytes = 0;
  kernels::Results& results = gemm.results;
  results.data += row * results.stride;
  if (results.residual != nullptr) results.residual += row * results.residual_stride;
  return gemm;
}

bool is_finite(const kernels::Kernels& set, const kernels::Gemm& row) {
  return std::ranges::all_of(std::span(row.runs, row.run_count), [&](const kernels::Run& run) {
    return std::isfinite(set.largest_magnitude({row.input + run.offset, run.units}));
  });
}

/// The sum for one column of a panel that is `width` wide, over its filter's own weights.
float own_sum(const LayerSpec& spec, const Panels& panels, const kernels::Gemm& row, int64_t column,
              int64_t width) {
  const int64_t filter = row.results.channel + column;
  const int64_t channels = spec.channels / spec.groups;
  const int64_t merged = panels.merged_groups();
  const int64_t first = filter / (spec.filters / spec.groups) % merged * channels;
  const auto* weights = reinterpret_cast<const float*>(row.weights) + column;
  float sum = 0;
  int64_t tap = 0;
  for (const kernels::Run& run : std::span(row.runs, row.run_count)) {
    const auto* inputs = reinterpret_cast<const float*>(row.input + run.offset);
    for (int64_t start = first; start < run.units; start += merged * channels, ++tap) {
      if (spec.has_tap && !spec.has_tap(filter, tap)) continue;
      for (int64_t i = start; i < start + channels; ++i) sum += inputs[i] * weights[i * width];
      if (std::isnan(sum)) return sum;
    }
    weights += run.units * width;
  }
  return sum;
}

}  // namespace

bool has_filler(const LayerSpec& spec, const Panels& panels, const kernels::DotKernels& dots) {
  return dots.numbers_per_unit == 1 && (spec.has_tap || panels.merged_groups() > 1);
}

void multiply_without_filler(const LayerSpec& spec, const Panels& panels,
                             const kernels::Kernels& set, const kernels::Gemm& gemm,
                             const kernels::EpilogueParams& epilogue) {
  const int64_t width = round_up(gemm.results.columns, set.floats.lanes);
  for (int64_t index = 0; index < gemm.rows; ++index) {
    kernels::Gemm row = row_of(gemm, index);
    std::array<float, widest_panel> sums{};
    if (!is_finite(set, row)) {
      for (int64_t i = 0; i < row.results.columns; ++i) {
        sums[i] = own_sum(spec, panels, row, i, width);
      }
      // As a product of depth 1, the sums get the same finish as any others.
      static constexpr float one = 1;
      static constexpr kernels::Run single{0, 1};
      row.input = bytes_of(&one);
      row.runs = &single;
      row.run_count = 1;
      row.weights = bytes_of(sums.data());
    }
    set.floats.gemm(row, epilogue);
  }
}

}  // namespace ulna::cpu
