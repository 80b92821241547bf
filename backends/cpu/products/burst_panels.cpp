#include "backends/cpu/products/burst_panels.hpp"

#include <array>
#include <cmath>
#include <vector>

#include "backends/cpu/products/packing.hpp"
#include "graph/constant_cache.hpp"

namespace ulna::cpu {
namespace {

// Times for one vector of sums, in vector instructions.
constexpr double unit_in_shorts = 4;
/// It depends on the input, and is between 2.6 and 3.7.
constexpr double unit_gathered = 3;
constexpr double unit_in_burst = 2;
constexpr double widening_a_burst = 1.8;
constexpr double one_spill = 5;
/// Totals that wait in memory have a slower epilogue.
constexpr double slower_epilogue = 16;

class Splitter {
 public:
  Splitter(const HeldWeights& weights, WeightStrides strides, const Panels& panels,
           const kernels::Kernels& set)
      : weights_(weights), strides_(strides), panels_(panels), set_(set) {}

  /// Chooses the length of the bursts from one panel, and then counts all their spills.
  BurstPanels::Plan plan(const Context& context, bool may_gather) const {
    std::vector<std::byte> packed = context.workspace<std::byte>(panels_[0].bytes);
    const int64_t sample = panels_.count() / 2;
    pack(context, sample, packed.data());
    BurstPanels::Plan plan;
    const double otherwise = units() * (may_gather ? unit_gathered : unit_in_shorts);
    double least = HUGE_VAL;
    for (const int64_t length : {2, 3, 4, 6, 8, 16}) {
      const double time =
          cost({length, split(sample, packed.data(), length)}, panels_[sample].bytes);
      // Once spills outweigh what is saved, longer bursts only have more.
      if (time > std::max(least, otherwise)) break;
      if (time < least) plan.units = length;
      least = std::min(least, time);
    }
    if (least >= otherwise) return {};
    for (int64_t index = 0; index < panels_.count(); ++index) {
      context.check_cancelled();
      pack(context, index, packed.data());
      plan.spills += split(index, packed.data(), plan.units);
    }
    return cost(plan, panels_.bytes()) < otherwise ? plan : BurstPanels::Plan{};
  }

  void fill(const Context& context, int64_t units, const BurstPanels::Layout& layout,
            std::byte* to) const {
    auto* const firsts = reinterpret_cast<int64_t*>(to + layout.firsts);
    firsts[0] = 0;
    for (int64_t index = 0; index < panels_.count(); ++index) {
      context.check_cancelled();
      std::byte* const panel = to + panels_[index].offset;
      pack(context, index, panel);
      const int64_t first = firsts[index];
      auto* const spills = reinterpret_cast<kernels::Spill*>(to + layout.spills) + first;
      std::byte* const spilt = to + layout.spilt_weights + first * layout.vector_bytes;
      firsts[index + 1] = first + split(index, panel, units, spills, spilt);
    }
  }

 private:
  double units() const { return static_cast<double>(panels_.runs() * panels_.run_units()); }

  /// For panels of so many `bytes`.
  double cost(const BurstPanels::Plan& plan, int64_t bytes) const {
    const int64_t vectors = bytes / (panels_.filter_bytes() * set_.bursts->dots.lanes);
    const int64_t bursts = panels_.runs() * (panels_.run_units() / plan.units);
    return static_cast<double>(bursts) *
               (static_cast<double>(plan.units) * unit_in_burst + widening_a_burst) +
           one_spill * static_cast<double>(plan.spills) / static_cast<double>(vectors) +
           slower_epilogue;
  }

  void pack(const Context& context, int64_t index, std::byte* to) const {
    panels_.pack(panels_[index], weights_.info, weights_.read(context), strides_, set_.moves, to);
  }

  int64_t split(int64_t index, std::byte* packed, int64_t units, kernels::Spill* spills = nullptr,
                std::byte* spilt_weights = nullptr) const {
    const Range filters = panels_[index].filters;
    std::array<int32_t, kernels::DotKernels::max_vectors * 16> zero_points{};
    for (int64_t i = 0; i < filters.count; ++i)
      zero_points[i] = signed_zero_point(weights_.info, filters.first + i);
    return set_.bursts->split({.panel = packed,
                               .vectors = ceil_div(filters.count, set_.bursts->dots.lanes),
                               .runs = panels_.runs(),
                               .run_units = panels_.run_units(),
                               .zero_points = zero_points.data(),
                               .burst_units = units,
                               .spills = spills,
                               .spilt_weights = spilt_weights});
  }

  const HeldWeights& weights_;
  WeightStrides strides_;
  const Panels& panels_;
  const kernels::Kernels& set_;
};

}  // namespace

std::optional<BurstPanels> BurstPanels::pack(const Context& context, const HeldWeights& weights,
                                             WeightStrides strides, const Panels& panels,
                                             const Target& target, bool may_gather) {
  // Shallow sums gain too little, and a spill's place has 32 bits.
  constexpr int64_t least_depth = 64;
  if (panels.filter_bytes() < least_depth || panels.filter_bytes() > INT32_MAX) return std::nullopt;
  const Splitter splitter(weights, strides, panels, *target.kernels);
  const Key key = panels.key(weights.constant.key())
                      .with("bursts", weights.info, strides.filter, strides.depth, may_gather);
  const Plan plan = recall_fact(context, key, [&] { return splitter.plan(context, may_gather); });
  if (plan.units == 0) return std::nullopt;

  Layout layout{.vector_bytes = target.kernels->bursts->dots.lanes * kernels::unit_bytes,
                .spilt_weights = panels.bytes()};
  layout.firsts = layout.spilt_weights + plan.spills * layout.vector_bytes;
  layout.spills = layout.firsts + (panels.count() + 1) * int64_t{sizeof(int64_t)};
  layout.bytes = layout.spills + plan.spills * int64_t{sizeof(kernels::Spill)};
  const auto fill = [&](const Context& call, std::span<std::byte> to) {
    splitter.fill(call, plan.units, layout, to.data());
  };
  return BurstPanels(plan.units, layout, streamed_weights(context, key, layout.bytes, fill));
}

kernels::Bursts BurstPanels::operator[](int64_t panel) const {
  const std::byte* const data = buffer_.bytes.data();
  const int64_t* const first = reinterpret_cast<const int64_t*>(data + layout_.firsts) + panel;
  return {.units = units_,
          .spill_count = first[1] - first[0],
          .spills = reinterpret_cast<const kernels::Spill*>(data + layout_.spills) + *first,
          .spilt_weights = data + layout_.spilt_weights + *first * layout_.vector_bytes};
}

}  // namespace ulna::cpu
