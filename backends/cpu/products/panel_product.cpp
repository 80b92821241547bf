#include "backends/cpu/products/panel_product.hpp"

#include <cstring>

#include "backends/cpu/products/filler.hpp"

namespace ulna::cpu {
namespace {

WeightStrides strides_of(const LayerSpec& spec) {
  return spec.filters_last ? WeightStrides{1, spec.filters} : WeightStrides{spec.depth(), 1};
}

Panels panels_of(const LayerSpec& spec, int64_t runs, const kernels::DotKernels& dots) {
  return {dots, spec.filters, spec.depth() / runs, runs, spec.groups};
}

std::optional<BurstPanels> bursts_of(const Context& context, const LayerSpec& spec,
                                     const HeldWeights& weights, int64_t runs,
                                     const Target& target) {
  const kernels::BurstKernels* bursts = target.kernels->bursts;
  if (bursts == nullptr || !is_8_bit(spec.input.type) || !weights.constant) return std::nullopt;
  return BurstPanels::pack(context, weights, strides_of(spec), panels_of(spec, runs, bursts->dots),
                           target, RowGatherer::suits(spec, runs, *target.kernels));
}

Buffer panel_of_ones(const Context& context, int64_t bytes) {
  const auto fill = [](const Context& /*call*/, std::span<std::byte> ones) {
    std::memset(ones.data(), 1, ones.size());
  };
  return Constant::derived(Key{}.with("panel of ones"), bytes, fill).get(context);
}

}  // namespace

PanelProduct::PanelProduct(const Context& context, const LayerSpec& spec,
                           const HeldWeights& weights, int64_t runs, const Target& target)
    : spec_(spec),
      set_(*target.kernels),
      bursts_(bursts_of(context, spec, weights, runs, target)),
      dots_(choose_dots(runs)),
      panels_(panels_of(spec, runs, dots_)),
      form_(choose_form()),
      epilogue_(context, spec, dots_) {
  if (gathers()) gatherer_.emplace(spec, panels_, set_);
  weights_ = packed(context, weights, target);
  if (form_ == Form::offset) ones_ = panel_of_ones(context, panels_.filter_bytes() * dots_.lanes);
}

// The choice ignores any extent that can move, so that weights are packed only once.
const kernels::DotKernels& PanelProduct::choose_dots(int64_t runs) const {
  if (bursts_) return set_.bursts->dots;
  return RowGatherer::suits(spec_, runs, set_) ? set_.gathered->dots : dots_for(spec_, set_);
}

PanelProduct::Form PanelProduct::choose_form() const {
  if (bursts_) return Form::bursts;
  if (dots_.packing == kernels::Packing::even_units) return Form::gathered;
  const bool has_offsets = dots_.numbers_per_unit == 4 && !is_symmetric(spec_.weights.info);
  return has_offsets ? Form::offset : Form::plain;
}

Buffer PanelProduct::packed(const Context& context, const HeldWeights& weights,
                            const Target& target) const {
  if (!weights.constant) return {};
  if (bursts_) return bursts_->buffer();
  return packed_weights(context, weights, strides_of(spec_), panels_, target,
                        gatherer_ && gatherer_->takes_unsigned_weights());
}

void PanelProduct::pack(int64_t panel, const std::byte* weights, std::byte* to) const {
  panels_.pack(panel, spec_.weights.info, weights, strides_of(spec_), set_.moves, to);
}

uint64_t PanelProduct::scratch_bytes(int64_t rows) const {
  if (spec_.output.type == DataType::int64)
    return whole_lines(checked_mul(rows, panels_.width() * kernels::unit_bytes));
  if (form_ == Form::offset) return whole_lines((rows + dots_.tile_rows[0]) * kernels::unit_bytes);
  return gatherer_ ? gatherer_->scratch_bytes(rows) : 0;
}

Range PanelProduct::multiply_row(const kernels::Gemm& row, Range parts, const std::byte* weights,
                                 const kernels::EpilogueParams& epilogue, ResultsOf results) const {
  const bool ends_short = panels_[parts.end() - 1].filters.count < panels_.width();
  const int64_t count = parts.count - (ends_short ? 1 : 0);
  if (dots_.gemv == nullptr || count < 2) return parts;
  // Each stream goes on in the next call from where it stopped.
  const int64_t spacing = ceil_div<int64_t>(count, kernels::Gemv::max_panels);
  kernels::Gemv gemv{.input = row.input, .units = panels_.run_units(), .gathered = row.gathered};
  for (int64_t first = 0; first < spacing; ++first) {
    gemv.panels = 0;
    for (int64_t index = first; index < count; index += spacing, ++gemv.panels) {
      const Panels::Panel panel = panels_[parts.first + index];
      gemv.weights[gemv.panels] = weights + panel.offset;
      gemv.results[gemv.panels] = results(panel.filters);
    }
    dots_.gemv(gemv, epilogue);
  }
  return {parts.first + count, parts.count - count};
}

// Bytes past the end of a run count here too, but they meet weights that are the zero point.
const int32_t* PanelProduct::sum_rows(kernels::Gemm gemm, std::byte* scratch) const {
  gemm.weights = ones_.bytes.data();
  gemm.upcoming_bytes = 0;
  gemm.row_sums = nullptr;
  gemm.results = {.data = scratch, .stride = kernels::unit_bytes, .columns = 1};
  dots_.gemm(gemm, {});
  return reinterpret_cast<const int32_t*>(scratch);
}

// Each piece of a run is short enough for 32 bits.
void PanelProduct::multiply_in_pieces(const kernels::Gemm& gemm, std::byte* scratch) const {
  const int64_t columns = gemm.results.columns;
  const auto row_of = [&](int64_t row) {
    return reinterpret_cast<int64_t*>(gemm.results.data + row * gemm.results.stride);
  };
  for (int64_t row = 0; row < gemm.rows; ++row) std::fill_n(row_of(row), columns, 0);

  kernels::Run run;
  kernels::Gemm piece = gemm;
  piece.runs = &run;
  piece.run_count = 1;
  piece.upcoming_bytes = 0;
  piece.results = {.data = scratch, .stride = columns * kernels::unit_bytes, .columns = columns};
  for (const kernels::Run& whole : std::span(gemm.runs, gemm.run_count)) {
    for (int64_t done = 0; done < whole.units; done += run.units) {
      run = {whole.offset + done * kernels::unit_bytes,
             std::min(whole.units - done, deepest_short_sum / 2)};
      dots_.gemm(piece, {});
      piece.weights += run.units * round_up(columns, dots_.lanes) * kernels::unit_bytes;
      const auto* sums = reinterpret_cast<const int32_t*>(scratch);
      for (int64_t row = 0; row < gemm.rows; ++row) {
        for (int64_t& total : std::span(row_of(row), columns)) total += *sums++;
      }
    }
  }
}

void PanelProduct::multiply(kernels::Gemm gemm, const Region& region, const LayerOperands& operands,
                            ResultsOf results, bool has_non_finite, std::byte* scratch) const {
  const std::byte* const weights =
      operands.dynamic.weights != nullptr ? operands.dynamic.weights : weights_.bytes.data();
  const kernels::EpilogueParams epilogue = epilogue_.params(operands);
  const std::byte* const input = gemm.input;
  const int64_t block_bytes = panels_.run_length() * kernels::unit_bytes / dots_.numbers_per_unit;
  kernels::Bursts bursts;
  gemm.bursts = &bursts;
  gemm.spare_bytes = panels_.run_units() * kernels::unit_bytes - block_bytes;
  if (gatherer_) gemm.gathered = gatherer_->gather(gemm, region.repeats_pixels, scratch);
  Range parts = region.parts;
  if (gemm.rows == 1 && gemm.run_count == 1 && spec_.groups == 1 && !has_non_finite)
    parts = multiply_row(gemm, parts, weights, epilogue, results);
  for (int64_t index = parts.first; index < parts.end(); ++index) {
    const Panels::Panel panel = panels_[index];
    const std::byte* const previous = std::exchange(gemm.input, input + panel.block * block_bytes);
    gemm.weights = weights + panel.offset;
    gemm.upcoming = gemm.weights + panel.bytes;
    gemm.upcoming_bytes = std::min(panel.bytes, panels_.bytes() - panel.offset - panel.bytes);
    gemm.results = results(panel.filters);
    if (bursts_) bursts = (*bursts_)[index];
    if (form_ == Form::offset && (index == parts.first || gemm.input != previous))
      gemm.row_sums = sum_rows(gemm, scratch);

    if (has_non_finite) {
      multiply_without_filler(spec_, panels_, set_, gemm, epilogue);
    } else if (spec_.output.type == DataType::int64) {
      multiply_in_pieces(gemm, scratch);
    } else {
      dots_.gemm(gemm, epilogue);
    }
  }
}

}  // namespace ulna::cpu
