#include "backends/cpu/products/float16_chain.hpp"

#include <mutex>
#include <variant>

#include "backends/cpu/products/depth_first.hpp"
#include "backends/cpu/products/layer_workload.hpp"
#include "graph/constant_cache.hpp"

namespace ulna::cpu {
namespace {

constexpr float largest_float16 = 65504;
/// If the largest of a tensor is below this, most of the rest would be denormal, and lose their
/// bits.
constexpr float least_peak = 0x1p-10F;

/// The same for products, of which a sum has many to even out their roundings.
constexpr float least_product = 0x1p-13F;

bool is_faint(float peak, float least = least_peak) {
  return peak > 0 && peak < least;
}

// Which of the values that nothing reads get computed or converted depends on the threads. One that
// overflowed would then make the result depend on them too.

bool leaves_gaps(const Slide& slide) {
  return slide.stride > slide.reach(1);
}

bool covers_input(const Slide& slide) {
  return !leaves_gaps(slide) && slide.padding >= 0 &&
         slide.origin(0) + slide.reach(slide.output) >= slide.input;
}

float peak_of(const Context& context, const Constant& floats, const Target& target) {
  if (!floats) return 0;
  return recall_fact(context, floats.key().with("peak"), [&] {
    const auto count = static_cast<int64_t>(floats.size() / sizeof(float));
    return target.kernels->largest_magnitude({floats.get(context).bytes.data(), count});
  });
}

std::vector<LayerSpec> in_float16(std::span<const LayerSpec> floats) {
  // With float32 on both sides, shallower sums would spend longer converting than they save.
  constexpr int64_t least_lone_depth = 32;
  std::vector<LayerSpec> layers(floats.begin(), floats.end());
  for (size_t i = 0; i < layers.size(); ++i) {
    LayerSpec& layer = layers[i];
    const bool follows =
        i > 0 && layers[i - 1].precision == Precision::float16 && layers[i - 1].tail.empty();
    const bool pays = i + 1 < layers.size() || layer.depth() >= least_lone_depth;
    // Depthwise layers read their input where it lies, and so can't convert it.
    if (follows || (pays && !is_depthwise(layer))) layer.precision = Precision::float16;
    if (follows) layers[i - 1].output.type = layer.input.type = DataType::float16;
  }
  return layers;
}

/// Runs layers one after another, or some of them depth first.
class Chain {
 public:
  Chain(const Context& context, std::span<const LayerSpec> layers, const Target& target) {
    stages_.reserve(layers.size());
    while (!layers.empty()) {
      size_t count = 1;
      while (count < layers.size() && covers_input(layers[count].rows) &&
             pays_depth_first(context, layers.first(count + 1), target))
        ++count;
      const std::span<const LayerSpec> own = layers.first(count);
      layers = layers.subspan(count);
      const TensorInfo& output = own.back().output;
      uint64_t& link_bytes = link_bytes_[stages_.size() % 2];
      if (!layers.empty()) link_bytes = std::max(link_bytes, whole_lines(output.bytes()));
      stages_.push_back({count == 1 ? Runner(LayerRunner(context, own[0], target))
                                    : Runner(DepthFirstRunner(context, own, target)),
                         residual_count_,
                         own.back().filters * static_cast<int64_t>(size_of(output.type))});
      residual_count_ += std::ranges::count_if(own, &LayerSpec::has_residual);
      std::visit([&](const auto& runner) { note(runner.name(), runner.scratch_bytes()); },
                 stages_.back().runner);
    }
  }

  const std::string& name() const { return name_; }
  uint64_t scratch_bytes() const {
    return checked_add(checked_add(link_bytes_[0], link_bytes_[1]), stage_bytes_);
  }

  void run(const Operands& operands, std::byte* scratch, const DynamicTables& dynamic) const {
    // One more than there can be, for the stages that have none.
    std::array<Batch, longest_float16_chain + 1> residuals;
    for (size_t i = 0; i < residual_count_; ++i) residuals[i] = Batch::of(operands.inputs[i + 1]);
    std::byte* const rest = scratch + link_bytes_[0] + link_bytes_[1];
    Batch input = Batch::of(operands.inputs[0]);
    for (size_t i = 0; i < stages_.size(); ++i) {
      const Stage& stage = stages_[i];
      const Batch output = i + 1 < stages_.size()
                               ? Batch{scratch + i % 2 * link_bytes_[0], stage.pixel_bytes}
                               : Batch::of(operands.outputs[0]);
      const std::span own = std::span(residuals).subspan(stage.first_residual);
      if (const auto* layer = std::get_if<LayerRunner>(&stage.runner)) {
        layer->run(operands.context, input, own[0], output, rest, dynamic);
      } else {
        std::get<DepthFirstRunner>(stage.runner)
            .run(operands.context, input, own, output, rest, dynamic);
      }
      input = output;
    }
  }

  size_t residual_count() const { return residual_count_; }

 private:
  using Runner = std::variant<LayerRunner, DepthFirstRunner>;
  struct Stage {
    Runner runner;
    size_t first_residual;
    int64_t pixel_bytes;
  };

  void note(const std::string& name, uint64_t scratch_bytes) {
    name_ += (name_.empty() ? "" : ", ") + name;
    stage_bytes_ = std::max(stage_bytes_, scratch_bytes);
  }

  std::vector<Stage> stages_;
  std::string name_;
  size_t residual_count_ = 0;
  /// The stages write to these two parts of the scratch memory in turn.
  std::array<uint64_t, 2> link_bytes_{};
  uint64_t stage_bytes_ = 0;
};

class Float16Chain final : public CpuWorkload {
 public:
  Float16Chain(std::span<const LayerSpec> layers, const NodeView& node, const Target& target)
      : layers_(layers.begin(), layers.end()),
        target_(target),
        chain_(node.context(), in_float16(layers), target) {
    target_.fast_math = false;
    if (const float weights = peak_of(node.context(), layers[0].weights.constant, target);
        weights > 0)
      least_input_ = std::max(least_peak, least_product / weights);
    traits_.kernel = chain_.name();
    traits_.strided_output = true;
    for (int i = layers[0].takes_strided_input() ? 0 : 1; i < node.input_count(); ++i)
      (i <= chain_.residual_count() ? traits_.strided_inputs : traits_.keeps).push_back(i);
    reserve_scratch(chain_.scratch_bytes());
  }

 private:
  void compute(const Operands& operands) const override {
    std::atomic<bool> overflowed = false;
    if (!is_faint(peak_of_input(Batch::of(operands.inputs[0])), least_input_)) {
      chain_.run(operands, data_of(operands.scratch), {.overflowed = &overflowed});
      if (!overflowed) return;
    }
    // Few models ever need this, so it gets neither its weights nor its memory ahead.
    const Chain& wide = fallback(operands.context);
    const Charge charge = operands.context.charge(wide.scratch_bytes());
    const Tensor scratch(DataType::uint8, {static_cast<int64_t>(wide.scratch_bytes())});
    wide.run(operands, scratch.mutable_bytes().data(), {});
  }

  /// Stops at the first value that isn't faint.
  float peak_of_input(Batch input) const {
    const LayerSpec& first = layers_[0];
    const int64_t pixels = first.images * first.rows.input * first.columns.input;
    const int64_t step = ceil_div<int64_t>(256, first.channels);
    float peak = 0;
    for (int64_t done = 0; done < pixels && peak < least_input_; done += step) {
      kernels::FloatRows rows{input.data + done * input.pixel_stride, first.channels,
                              std::min(step, pixels - done), input.pixel_stride};
      if (rows.stride == rows.columns * kernels::unit_bytes)
        rows.columns *= std::exchange(rows.count, 1);
      peak = std::max(peak, target_.kernels->largest_magnitude(rows));
    }
    return peak;
  }

  const Chain& fallback(const Context& context) const {
    const std::scoped_lock lock(mutex_);
    if (!fallback_) fallback_.emplace(context, layers_, target_);
    return *fallback_;
  }

  std::vector<LayerSpec> layers_;
  Target target_;
  Chain chain_;
  float least_input_ = least_peak;
  mutable std::mutex mutex_;
  mutable std::optional<Chain> fallback_;
};

}  // namespace

bool suits_float16(const Context& context, const LayerSpec& spec, const Target& target) {
  const kernels::Kernels& set = *target.kernels;
  // Products of bfloat16 are as fast, and have the range of float32.
  if (!target.fast_math || set.float16s == nullptr || set.bfloat16s != nullptr) return false;
  if (spec.input.type != DataType::float32 || spec.dynamic || spec.has_tap) return false;
  const auto stages_gaps = [](const Slide& slide) { return leaves_gaps(slide) && !slide.picks(); };
  if (stages_gaps(spec.rows) || stages_gaps(spec.columns)) return false;
  const bool has_kernel = is_depthwise(spec) ? spec.filters >= set.float16s->depthwise_channels &&
                                                   spec.depth() <= deepest_float16_sum
                                             : spec.groups == 1 && spec.filters >= set.floats.lanes;
  if (!has_kernel || suits_winograd(context, spec, target)) return false;
  const float weights = peak_of(context, spec.weights.constant, target);
  return !is_faint(weights) &&
         std::max(weights, peak_of(context, spec.bias, target)) <= largest_float16;
}

WorkloadPointer make_float16_chain(std::span<const LayerSpec> layers, const NodeView& node,
                                   const Target& target) {
  const auto suits = [&](const LayerSpec& spec) {
    return suits_float16(node.context(), spec, target);
  };
  if (!std::ranges::all_of(layers, suits)) return nullptr;
  return std::make_unique<Float16Chain>(layers, node, target);
}

}  // namespace ulna::cpu
