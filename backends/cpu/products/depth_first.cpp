#include "backends/cpu/products/depth_first.hpp"

#include <vector>

#include "backends/cpu/products/epilogue_tables.hpp"
#include "backends/cpu/products/tail.hpp"
#include "os/processor.hpp"

namespace ulna::cpu {
namespace {

constexpr size_t most_layers = DepthFirstRunner::most_layers;
/// Threads each compute the lines where their bands overlap.
constexpr double most_recomputed = 0.06;
/// The least that the last layer computes in one turn.
constexpr int64_t turn_pixels = 96;

using PerLayer = std::array<int64_t, most_layers>;

int64_t line_bytes(const LayerSpec& spec) {
  return spec.columns.output * spec.filters * static_cast<int64_t>(size_of(spec.output.type));
}

int64_t turn_lines(const LayerSpec& last) {
  return std::min(ceil_div(turn_pixels, last.columns.output), last.rows.output);
}

/// The most lines of each layer that are needed for `count` lines of the last.
PerLayer lines_behind(std::span<const LayerSpec> layers, int64_t count) {
  PerLayer lines{};
  for (size_t i = layers.size(); i-- > 0;) {
    lines[i] = std::min(count, layers[i].rows.output);
    count = layers[i].rows.reach(lines[i]);
  }
  return lines;
}

int64_t bands_for(const LayerSpec& last, int threads) {
  return last.images % threads == 0 ? 1 : std::min<int64_t>(threads, last.rows.output);
}

class DepthFirstWorkload final : public CpuWorkload {
 public:
  DepthFirstWorkload(const Context& context, std::span<const LayerSpec> specs, const Target& target)
      : runner_(context, specs, target),
        residual_count_(static_cast<int>(std::ranges::count_if(specs, &LayerSpec::has_residual))) {
    traits_.kernel = runner_.name();
    traits_.strided_output = true;
    for (int i = specs[0].takes_strided_input() ? 0 : 1; i <= residual_count_; ++i)
      traits_.strided_inputs.push_back(i);
    reserve_scratch(runner_.scratch_bytes());
  }

 private:
  void compute(const Operands& operands) const override {
    std::array<Batch, most_layers> residuals;
    for (int i = 0; i < residual_count_; ++i) residuals[i] = Batch::of(operands.inputs[i + 1]);
    runner_.run(operands.context, Batch::of(operands.inputs[0]), residuals,
                Batch::of(operands.outputs[0]), data_of(operands.scratch));
  }

  DepthFirstRunner runner_;
  int residual_count_;
};

}  // namespace

DepthFirstRunner::DepthFirstRunner(const Context& context, std::span<const LayerSpec> specs,
                                   const Target& target)
    : turn_lines_(turn_lines(specs.back())) {
  const PerLayer lines = lines_behind(specs, turn_lines_);
  double cycles = 0;
  uint64_t layer_scratch = 0;
  for (size_t i = 0; i < specs.size(); ++i) {
    Link link{with_tail(context, make_layer(context, specs[i], target))};
    const LayerCosts costs = link.layer->costs();
    const int64_t width = specs[i].columns.output;
    link.parts = costs.parts;
    link.region_lines = std::clamp<int64_t>((costs.pixels + width / 2) / width, 1, lines[i]);
    if (i + 1 < specs.size()) {
      link.ring_lines = lines[i];
      link.ring_offset = rings_bytes_;
      rings_bytes_ += whole_lines(lines[i] * line_bytes(specs[i]));
    }
    layer_scratch = std::max(layer_scratch, link.layer->scratch_bytes(link.region_lines, width));
    cycles += costs.cycles * static_cast<double>(specs[i].images);
    links_.push_back(std::move(link));
  }
  threads_ = target.threads_for(cycles);
  bands_ = bands_for(specs.back(), threads_);
  share_bytes_ = whole_lines(rings_bytes_ + layer_scratch);
}

std::string DepthFirstRunner::name() const {
  std::string name;
  for (const Link& link : links_) name += (name.empty() ? "" : " > ") + link.layer->name();
  return name;
}

void DepthFirstRunner::run(const Context& context, Batch input, std::span<const Batch> residuals,
                           Batch output, std::byte* scratch, const DynamicTables& dynamic) const {
  const auto bind = [&](int64_t image, std::byte* share) {
    Images images;
    auto residual = residuals.begin();
    for (size_t i = 0; i < links_.size(); ++i) {
      const Link& link = links_[i];
      const LayerSpec& spec = link.layer->spec();
      const auto like_output = [&](Batch batch) {
        return batch.image(image, spec.rows.output, spec.columns.output);
      };
      const Image ring{share + link.ring_offset, line_bytes(spec) / spec.columns.output,
                       line_bytes(spec), link.ring_lines};
      images[i] = {
          i > 0 ? images[i - 1].output : input.image(image, spec.rows.input, spec.columns.input),
          link.ring_lines > 0 ? ring : like_output(output),
          spec.has_residual() ? like_output(*residual++) : Image{}, dynamic};
    }
    return images;
  };
  const LayerSpec& last = links_.back().layer->spec();
  parallel_for(context, threads_, last.images * bands_, [&](int64_t task, int worker) {
    const int64_t first = last.rows.output * (task % bands_) / bands_;
    const int64_t end = last.rows.output * (task % bands_ + 1) / bands_;
    std::byte* const share = scratch + worker * share_bytes_;
    run_band(bind(task / bands_, share), {first, end - first}, share);
  });
}

void DepthFirstRunner::run_band(const Images& images, Range band, std::byte* scratch) const {
  PerLayer next{};
  for (int64_t line = band.first; line < band.end(); line += turn_lines_) {
    // Back through the layers for what each layer must have reached, then forwards to get there.
    PerLayer ends{};
    int64_t first = line;
    int64_t end = std::min(line + turn_lines_, band.end());
    for (size_t i = links_.size(); i-- > 0;) {
      const Slide& rows = links_[i].layer->spec().rows;
      next[i] = std::max(next[i], first);
      ends[i] = std::min(end, rows.output);
      first = rows.origin(next[i]);
      end = ends[i] > next[i] ? first + rows.reach(ends[i] - next[i]) : 0;
    }
    for (size_t i = 0; i < links_.size(); ++i) {
      while (next[i] < ends[i])
        next[i] += advance(links_[i], images[i], {next[i], ends[i] - next[i]}, scratch);
    }
  }
}

int64_t DepthFirstRunner::advance(const Link& link, const LayerOperands& images, Range lines,
                                  std::byte* scratch) const {
  const LayerSpec& spec = link.layer->spec();
  lines.count = std::min({lines.count, link.region_lines, images.output.straight(lines.first)});
  if (spec.rows.picks()) {
    // Such a layer may read its input in place, and so can't follow it round the ring.
    const int64_t straight = images.input.straight(spec.rows.origin(lines.first));
    lines.count = std::min(lines.count, ceil_div(straight, spec.rows.stride));
  }
  link.layer->run(images, {lines, {0, spec.columns.output}, {0, link.parts}},
                  scratch + rings_bytes_);
  return lines.count;
}

bool pays_depth_first(const Context& context, std::span<const LayerSpec> layers,
                      const Target& target) {
  const LayerSpec& last = layers.back();
  if (layers.size() > most_layers || last.rows.output == 1) return false;
  const int64_t bands = bands_for(last, target.threads);
  const PerLayer held = lines_behind(layers, turn_lines(last));
  const PerLayer banded = lines_behind(layers, ceil_div(last.rows.output, bands));

  // A smaller tensor would stay in the second-level cache anyway.
  const int64_t smallest_link = this_processor().second_cache * 25 / 64;
  // For all the weights and rings.
  const int64_t cache_budget = this_processor().second_cache / 2;
  int64_t cached = 0;
  double work = 0;
  double repeated = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    const LayerSpec& spec = layers[i];
    const bool links = i + 1 < layers.size();
    if (spec.is_matrix_product || ScalarEpilogue::is_needed(context, spec) ||
        suits_winograd(context, spec, target) || spec.dynamic ||
        (links && static_cast<int64_t>(spec.output.bytes()) < smallest_link)) {
      return false;
    }
    cached +=
        static_cast<int64_t>(spec.weights.info.bytes()) + (links ? held[i] * line_bytes(spec) : 0);
    const auto line_work =
        static_cast<double>(line_bytes(spec)) * static_cast<double>(spec.depth() + 16);
    const int64_t overlap = banded[i] - ceil_div(spec.rows.output, bands);
    work += line_work * static_cast<double>(spec.rows.output);
    repeated += line_work * static_cast<double>(overlap * (bands - 1));
  }
  return cached <= cache_budget && repeated <= most_recomputed * work &&
         (bands > 1 || last.images >= target.threads);
}

WorkloadPointer make_depth_first_workload(const Context& context, std::span<const LayerSpec> layers,
                                          const Target& target) {
  // Going without the transforms would round otherwise than a plan for these extents does.
  const auto is_winograd = [&](const LayerSpec& spec) {
    return suits_winograd(context, spec, target);
  };
  if (std::ranges::any_of(layers, is_winograd)) return nullptr;
  return std::make_unique<DepthFirstWorkload>(context, layers, target);
}

}  // namespace ulna::cpu
