#include "backends/cpu/products/schedule.hpp"

namespace ulna::cpu {

LayerSchedule::Cut LayerSchedule::Cut::even(int64_t total, int64_t pieces, int64_t grain) {
  const int64_t size = std::min(round_up(ceil_div(total, pieces), grain), total);
  return {total, size, ceil_div(total, size)};
}

LayerSchedule::LayerSchedule(const Layer& layer, const Target& target) : layer_(layer) {
  const LayerSpec& spec = layer.spec();
  const LayerCosts costs = layer.costs();
  threads_ = target.threads_for(costs.cycles * static_cast<double>(spec.images));

  int64_t regions = std::max<int64_t>((spec.pixels() + costs.pixels / 2) / costs.pixels, 1);
  // A run can be cancelled only between tasks.
  constexpr double longest_task = 4e8;
  const double brief_regions = std::min<double>(costs.cycles / longest_task, spec.pixels());
  regions = std::max(regions, static_cast<int64_t>(brief_regions));
  int64_t part_pieces = 1;
  if (threads_ > 1) {
    // Each thread reads all of one operand and a share of the other, so share out the larger.
    const int64_t wanted = ceil_div<int64_t>(4 * threads_, spec.images);
    const auto input_bytes = static_cast<int64_t>(spec.input.bytes());
    const bool by_parts = costs.weight_bytes > input_bytes && costs.parts >= threads_;
    if (by_parts) {
      part_pieces = ceil_div(wanted, regions);
    } else {
      const int64_t fitting = ceil_div<int64_t>(spec.pixels(), 24);
      regions = round_up(std::max(regions, std::min(wanted, fitting)), threads_);
    }
  }

  const int64_t height = spec.rows.output;
  const int64_t width = spec.columns.output;
  const int64_t bands = ceil_div(height, costs.line_grain);
  const bool cuts_lines = regions >= 2 * bands;
  lines_ = Cut::even(height, regions, costs.line_grain);
  columns_ = cuts_lines ? Cut::even(width, regions / bands, costs.column_grain) : Cut{width, width};
  parts_ = Cut::even(costs.parts, part_pieces, 1);
  scratch_bytes_ = layer.scratch_bytes(lines_.size, columns_.size);
}

void LayerSchedule::run(const Context& context,
                        FunctionRef<LayerOperands(int64_t image)> operands_of,
                        std::byte* scratch) const {
  const int64_t regions = lines_.count * columns_.count;
  const int64_t tasks = layer_.spec().images * regions * parts_.count;
  if (tasks == 1) return layer_.run(operands_of(0), {lines_[0], columns_[0], parts_[0]}, scratch);

  struct alignas(buffer_alignment) Latest {
    int64_t pixels;
  };
  std::array<Latest, max_threads> latest;
  for (int worker = 0; worker < threads_; ++worker) latest[worker].pixels = -1;
  parallel_for(context, threads_, tasks, [&](int64_t task, int worker) {
    const int64_t pixels = task / parts_.count;
    const int64_t place = pixels % regions;
    const Region region{lines_[place / columns_.count], columns_[place % columns_.count],
                        parts_[task % parts_.count],
                        std::exchange(latest[worker].pixels, pixels) == pixels};
    layer_.run(operands_of(pixels / regions), region, scratch + worker * scratch_bytes_);
  });
}

}  // namespace ulna::cpu
