#include "backends/cpu/products/gemm_layer.hpp"

#include <cmath>
#include <cstring>

#include "backends/cpu/products/filler.hpp"
#include "base/text.hpp"
#include "os/processor.hpp"

namespace ulna::cpu {
namespace {

/// Fewer rows than this would not repay fetching a panel.
constexpr int64_t fewest_pixels = 48;

/// A window that only picks inputs needs just those staged, side by side.
Slide over_patch(const Slide& slide) {
  return slide.picks() ? Slide{slide.output, slide.output} : slide;
}

int64_t pick_step(const Slide& slide) {
  return slide.picks() ? slide.stride : 1;
}

}  // namespace

GemmLayer::GemmLayer(const Context& context, const LayerSpec& spec, const Target& target)
    : Layer(spec),
      set_(*target.kernels),
      rows_(over_patch(spec.rows)),
      columns_(over_patch(spec.columns)),
      joins_taps_(spec.groups == 1 && spec.columns.dilation == 1),
      run_count_(rows_.size * (joins_taps_ ? 1 : columns_.size)),
      product_(context, spec_, run_count_, target),
      pixel_bytes_(spec.channels * kernels::unit_bytes / dots_.numbers_per_unit),
      encoding_(staged_encoding(spec, dots_)) {
  const bool as_stored = size_of(spec.input.type) * dots_.numbers_per_unit == kernels::unit_bytes &&
                         encoding_.flip == 0;
  // The last unit of a run may reach past it, which only scratch memory allows.
  const bool whole_units = panels_.run_length() % dots_.numbers_per_unit == 0;
  staged_ = !(as_stored && whole_units && spec.rows.picks() && spec.columns.picks()) ||
            product_.gathers();
}

std::string GemmLayer::name() const {
  return text("gemm {}x{}", std::string_view(dots_.name), dots_.lanes);
}

LayerCosts GemmLayer::costs() const {
  const int64_t input_bytes =
      product_.gathers() ? panels_.filter_bytes() : pixel_bytes_ * rows_.stride * columns_.stride;
  const int64_t first_level_budget = this_processor().first_cache / 2;
  const int64_t second_level_budget = this_processor().second_cache / 4;
  // Weights that stay in the cache can be read again for each small region, which keeps its input
  // and output nearer still. Larger ones should be streamed as few times as can be.
  const int64_t pixels = panels_.bytes() <= second_level_budget
                             ? first_level_budget / (input_bytes + spec_.filters * output_bytes_)
                             : second_level_budget / input_bytes;
  const double vectors = static_cast<double>(panels_.bytes()) / (kernels::unit_bytes * dots_.lanes);
  const double finishing = 3.0 * static_cast<double>(spec_.filters) / dots_.lanes;
  // Each line of a region should bring more new input than the window's overlap does.
  const int64_t overlap = (rows_.reach(1) - 1) / rows_.stride * columns_.output;
  return {.cycles = (vectors + finishing) * static_cast<double>(spec_.pixels() + 2),
          .weight_bytes = panels_.bytes(),
          .parts = panels_.count(),
          .pixels = std::max({pixels, fewest_pixels, overlap}),
          .column_grain = panels_.tile_rows()};
}

uint64_t GemmLayer::runs_bytes() const {
  return whole_lines(run_count_ * sizeof(kernels::Run));
}

uint64_t GemmLayer::scratch_bytes(int64_t lines, int64_t columns) const {
  const int64_t rows = std::min(checked_mul(lines, columns), std::max(most_rows(), columns));
  return patch_bytes(lines, columns) + product_.scratch_bytes(rows);
}

// A tall window makes large regions, whose gathered rows would be far larger than their patch.
int64_t GemmLayer::most_rows() const {
  if (!product_.gathers()) return INT64_MAX;
  return std::max(2 * this_processor().second_cache / panels_.filter_bytes(), 2 * fewest_pixels);
}

uint64_t GemmLayer::patch_bytes(int64_t lines, int64_t columns) const {
  if (!staged_) return 0;
  const int64_t pixels = checked_mul(rows_.reach(lines), columns_.reach(columns));
  return runs_bytes() +
         whole_lines(checked_mul(pixels, pixel_bytes_) + dots_.lanes * kernels::unit_bytes);
}

void GemmLayer::list_runs(int64_t line_stride, kernels::Run* runs) const {
  const int64_t units = panels_.run_units();
  for (int64_t row = 0; row < rows_.size; ++row) {
    for (int64_t column = 0; column < (joins_taps_ ? 1 : columns_.size); ++column) {
      *runs++ = {row * rows_.dilation * line_stride + column * columns_.dilation * pixel_bytes_,
                 units};
    }
  }
}

void GemmLayer::stage(const Image& input, const Region& region, const Patch& patch) const {
  const int padding = dots_.numbers_per_unit == 4 ? encoding_.zero_point : 0;
  const int64_t width = columns_.reach(region.columns.count);
  const int64_t left = columns_.origin(region.columns.first);
  const int64_t first = std::clamp<int64_t>(-left, 0, width);
  const int64_t last = std::clamp<int64_t>(columns_.input - left, first, width);

  kernels::Staging staging{.from_stride = input.pixel_stride * pick_step(spec_.columns),
                           .to_stride = pixel_bytes_,
                           .rows = last - first,
                           .columns = spec_.channels,
                           .encoding = encoding_};
  if (staging.from_stride == spec_.channels * static_cast<int64_t>(size_of(spec_.input.type))) {
    staging.columns *= std::exchange(staging.rows, 1);
  }
  const int64_t top = rows_.origin(region.lines.first);
  auto* line = const_cast<std::byte*>(patch.data);
  for (int64_t y = top; y < top + rows_.reach(region.lines.count); ++y, line += patch.line_stride) {
    if (y < 0 || y >= rows_.input || first == last) {
      std::memset(line, padding, patch.line_stride);
      continue;
    }
    if (first > 0) std::memset(line, padding, first * pixel_bytes_);
    if (last < width)
      std::memset(line + last * pixel_bytes_, padding, (width - last) * pixel_bytes_);
    staging.from = input.at(y * pick_step(spec_.rows), (left + first) * pick_step(spec_.columns));
    staging.to = line + first * pixel_bytes_;
    if (size_of(spec_.input.type) == 2) {
      set_.moves.copy({staging.from, staging.from_stride, staging.to, staging.to_stride,
                       staging.rows, 2 * staging.columns});
    } else {
      dots_.stage(staging);
    }
  }
}

bool GemmLayer::is_finite(const Region& region, const Patch& patch) const {
  kernels::FloatRows pixels{patch.data, spec_.channels, columns_.reach(region.columns.count),
                            patch.pixel_stride};
  if (pixels.stride == pixel_bytes_) pixels.columns *= std::exchange(pixels.count, 1);
  for (int64_t line = 0; line < rows_.reach(region.lines.count); ++line) {
    if (!std::isfinite(set_.largest_magnitude(pixels))) return false;
    pixels.data += patch.line_stride;
  }
  return true;
}

void GemmLayer::multiply(const LayerOperands& operands, const Region& region, const Patch& patch,
                         const kernels::Run* runs, std::byte* scratch) const {
  kernels::Gemm gemm{.input = patch.data,
                     .rows = region.lines.count * region.columns.count,
                     .stride = columns_.stride * patch.pixel_stride,
                     .width = region.columns.count,
                     .runs = runs,
                     .run_count = run_count_};
  gemm.gap = rows_.stride * patch.line_stride - gemm.width * gemm.stride;
  const auto results_of = [&](Range filters) {
    return results(operands, region.lines.first, region.columns.first, filters);
  };
  const bool needs_care = has_filler(spec_, panels_, dots_) && !is_finite(region, patch);
  product_.multiply(gemm, region, operands, results_of, needs_care, scratch);
}

void GemmLayer::compute(const LayerOperands& operands, const Region& region,
                        std::byte* scratch) const {
  const Image& input = operands.input;
  if (!staged_) {
    const kernels::Run run{0, panels_.run_units()};
    const Patch patch{
        input.at(spec_.rows.origin(region.lines.first), spec_.columns.origin(region.columns.first)),
        input.pixel_stride * spec_.columns.stride, input.line_stride * spec_.rows.stride};
    return multiply(operands, region, patch, &run, scratch);
  }
  auto* runs = reinterpret_cast<kernels::Run*>(scratch);
  const Patch patch{scratch + runs_bytes(), pixel_bytes_,
                    columns_.reach(region.columns.count) * pixel_bytes_};
  if (!region.repeats_pixels) {
    list_runs(patch.line_stride, runs);
    stage(input, region, patch);
  }
  scratch += patch_bytes(region.lines.count, region.columns.count);
  if (region.lines.count * region.columns.count <= most_rows())
    return multiply(operands, region, patch, runs, scratch);

  const int64_t step = std::max<int64_t>(most_rows() / region.columns.count, 1);
  for (int64_t done = 0; done < region.lines.count; done += step) {
    const Range lines{region.lines.first + done, std::min(step, region.lines.count - done)};
    const std::byte* const top = patch.data + done * rows_.stride * patch.line_stride;
    multiply(operands, {lines, region.columns, region.parts},
             {top, patch.pixel_stride, patch.line_stride}, runs, scratch);
  }
}

}  // namespace ulna::cpu
