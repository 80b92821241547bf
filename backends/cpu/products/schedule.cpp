#include "backends/cpu/products/schedule.hpp"

namespace ulna::cpu {
namespace {

/// Fewer would not repay fetching a panel of weights.
constexpr int64_t fewest_shared_pixels = 24;

/// Whether threads that share so many equal pieces are busy for nearly all the time.
bool is_balanced(int64_t pieces, int threads) {
  return 10 * pieces >= 9 * round_up(pieces, threads);
}

}  // namespace

LayerSchedule::Cut::Cut(int64_t total, int64_t pieces, int64_t grain)
    : total_(total),
      grain_(grain),
      grains_(ceil_div(total, grain)),
      count_(std::min(pieces, grains_)) {}

Range LayerSchedule::Cut::operator[](int64_t index) const {
  if (count_ == 1) return {0, total_};
  const int64_t first = index * grains_ / count_ * grain_;
  return {first, std::min((index + 1) * grains_ / count_ * grain_, total_) - first};
}

LayerSchedule::LayerSchedule(const Layer& layer, const Target& target) : layer_(layer) {
  const LayerCosts costs = layer.costs();
  threads_ = target.threads_for(costs.cycles * static_cast<double>(layer.spec().images));
  alone_ = cuts_for(costs, 1);
  shared_ = threads_ > 1 ? cuts_for(costs, threads_) : alone_;
}

LayerSchedule::Cuts LayerSchedule::cuts_for(const LayerCosts& costs, int threads) const {
  const LayerSpec& spec = layer_.spec();
  int64_t regions = std::max<int64_t>((spec.pixels() + costs.pixels / 2) / costs.pixels, 1);
  // A run can be cancelled only between tasks.
  constexpr double longest_task = 4e8;
  const double brief_regions = std::min<double>(costs.cycles / longest_task, spec.pixels());
  regions = std::max(regions, static_cast<int64_t>(brief_regions));
  int64_t part_pieces = 1;
  if (threads > 1) {
    // Each thread reads all of one operand and a share of the other, so share out the larger.
    const int64_t wanted = ceil_div<int64_t>(4 * threads, spec.images);
    const auto input_bytes = static_cast<int64_t>(spec.input.bytes());
    const int64_t fitting = ceil_div(spec.pixels(), fewest_shared_pixels);
    if (costs.weight_bytes > input_bytes && costs.parts >= threads) {
      while (!is_balanced(spec.images * regions * costs.parts, threads) && regions + 1 < fitting)
        ++regions;
      part_pieces = ceil_div(wanted, regions);
    } else {
      regions = round_up(std::max(regions, std::min(wanted, fitting)), threads);
    }
  }

  const int64_t height = spec.rows.output;
  const int64_t width = spec.columns.output;
  const int64_t bands = ceil_div(height, costs.line_grain);
  const Cut lines(height, regions, costs.line_grain);
  const Cut columns(width, std::max<int64_t>(regions / bands, 1), costs.column_grain);
  return {lines,
          columns,
          {costs.parts, part_pieces, 1},
          layer_.scratch_bytes(lines.largest(), columns.largest())};
}

void LayerSchedule::run(const Context& context,
                        FunctionRef<LayerOperands(int64_t image)> operands_of,
                        std::byte* scratch) const {
  const int threads = ThreadUse::allow(threads_);
  const Cuts& cuts = threads > 1 ? shared_ : alone_;
  const int64_t regions = cuts.lines.count() * cuts.columns.count();
  const int64_t tasks = layer_.spec().images * regions * cuts.parts.count();
  if (tasks == 1)
    return layer_.run(operands_of(0), {cuts.lines[0], cuts.columns[0], cuts.parts[0]}, scratch);

  struct alignas(buffer_alignment) Latest {
    int64_t pixels;
  };
  std::array<Latest, max_threads> latest;
  for (int worker = 0; worker < threads; ++worker) latest[worker].pixels = -1;
  parallel_for(context, threads, tasks, [&](int64_t task, int worker) {
    const int64_t pixels = task / cuts.parts.count();
    const int64_t place = pixels % regions;
    const Region region{cuts.lines[place / cuts.columns.count()],
                        cuts.columns[place % cuts.columns.count()],
                        cuts.parts[task % cuts.parts.count()],
                        std::exchange(latest[worker].pixels, pixels) == pixels};
    layer_.run(operands_of(pixels / regions), region, scratch + worker * cuts.scratch_bytes);
  });
}

}  // namespace ulna::cpu
