#include "backends/cpu/products/row_gatherer.hpp"

namespace ulna::cpu {
namespace {

using kernels::GatheredRows;

/// With a zero point this low, the input has been rectified, and the room is all needed above it.
constexpr uint8_t lowest_center = 32;

}  // namespace

bool RowGatherer::suits(const LayerSpec& spec, int64_t runs, const kernels::Kernels& set) {
  if (set.gathered == nullptr || !is_8_bit(spec.input.type) || !spec.weights.constant) return false;
  // A spill's place has 32 bits.
  if (spec.groups != 1 || spec.depth() > INT32_MAX / 2) return false;
  // A row must meet enough weights to repay its gathering, and not be mostly padding.
  const int64_t vectors = ceil_div(spec.filters, set.gathered->dots.lanes);
  const int64_t run = spec.depth() / runs;
  return vectors >= 4 && spec.depth() >= 32 && 8 * round_up(run, kernels::burst_bytes) <= 9 * run;
}

RowGatherer::RowGatherer(const LayerSpec& spec, const Panels& panels, const kernels::Kernels& set)
    : kernels_(*set.gathered),
      row_bytes_(panels.filter_bytes()),
      vectors_(ceil_div(spec.filters, kernels_.dots.lanes)),
      center_(byte_encoding(spec.input).zero_point) {
  if (center_ < lowest_center) center_ = 0;
}

// With more, splitting the signs is faster. A spill is found once, and multiplied for each vector.
int64_t RowGatherer::most_spills(int64_t rows) const {
  const int64_t bursts = rows * row_bytes_ / kernels::burst_bytes;
  return std::min<int64_t>(bursts / (8 + 64 / vectors_), INT32_MAX / 2);
}

// Spills and signs are never needed together.
RowGatherer::Layout RowGatherer::layout(int64_t rows) const {
  const uint64_t plane = whole_lines(checked_mul(rows, row_bytes_)) + buffer_alignment;
  const uint64_t spills =
      static_cast<uint64_t>(most_spills(rows) + row_bytes_ / kernels::burst_bytes) *
      sizeof(GatheredRows::Spill);
  Layout layout{.numbers = whole_lines(sizeof(GatheredRows))};
  layout.signs = layout.numbers + plane;
  layout.rows = layout.signs + std::max(plane, whole_lines(spills));
  layout.end =
      layout.rows + whole_lines(static_cast<uint64_t>(rows + 1) * sizeof(GatheredRows::Row));
  return layout;
}

const GatheredRows* RowGatherer::gather(const kernels::Gemm& gemm, bool same_rows,
                                        std::byte* scratch) const {
  if (same_rows) return reinterpret_cast<const GatheredRows*>(scratch);
  const Layout places = layout(gemm.rows);
  auto* const rows = new (scratch)
      GatheredRows{.center = center_,
                   .bytes = row_bytes_,
                   .numbers = scratch + places.numbers,
                   .signs = scratch + places.signs,
                   .rows = reinterpret_cast<GatheredRows::Row*>(scratch + places.rows),
                   .spills = reinterpret_cast<GatheredRows::Spill*>(scratch + places.signs),
                   .most_spills = most_spills(gemm.rows)};
  kernels_.gather(gemm, *rows);
  return rows;
}

}  // namespace ulna::cpu
