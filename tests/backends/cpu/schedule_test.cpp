// How a layer's work is shared between as many threads as boards have.

#include "backends/cpu/products/schedule.hpp"

#include <mutex>
#include <numeric>

#include <gtest/gtest.h>

#include "backends/cpu/kernels/isa.hpp"
#include "backends/cpu/products/wrapped_layer.hpp"

namespace ulna::cpu {
namespace {

/// Notes the results in each task, in place of computing them.
class Counter final : public WrappedLayer {
 public:
  using WrappedLayer::WrappedLayer;

  void compute(const LayerOperands& /*operands*/, const Region& region,
               std::byte* /*scratch*/) const override {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(region.lines.count * region.columns.count * channels_of(region.parts).count);
  }

  /// Each task goes to the thread that has had least.
  std::vector<int64_t> loads(int threads) const {
    std::vector<int64_t> all(threads);
    std::ranges::sort(tasks_, std::greater());
    for (const int64_t task : tasks_) *std::ranges::min_element(all) += task;
    return all;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::vector<int64_t> tasks_;
};

LayerSpec pointwise(int64_t pixels, int64_t channels, int64_t filters) {
  const TensorInfo weights{DataType::float32, {filters, 1, 1, channels}};
  return {.columns = {pixels, pixels},
          .channels = channels,
          .filters = filters,
          .input = {DataType::float32, {1, 1, pixels, channels}},
          .output = {DataType::float32, {1, 1, pixels, filters}},
          .weights = {weights}};
}

TEST(LayerSchedule, KeepsFourOrEightThreadsBusy) {
  for (const LayerSpec& spec :
       {pointwise(197, 192, 192), pointwise(196, 576, 96), pointwise(49, 960, 320),
        pointwise(3136, 24, 144), pointwise(128, 384, 1536), pointwise(1089, 480, 80)}) {
    for (const int threads : {4, 8}) {
      const Target target{kernels::find_isa("portable").kernels, threads};
      const Counter layer(make_layer(Context(), spec, target));
      const LayerSchedule schedule(layer, target);
      std::vector<std::byte> scratch(schedule.scratch_bytes());
      schedule.run(Context(), [](int64_t) { return LayerOperands{}; }, scratch.data());
      const std::vector<int64_t> loads = layer.loads(threads);
      const int64_t results = spec.pixels() * spec.filters;
      EXPECT_EQ(std::reduce(loads.begin(), loads.end()), results);
      EXPECT_GT(results, 0.8 * static_cast<double>(threads * std::ranges::max(loads)))
          << to_string(spec.output) << " on " << threads;
    }
  }
}

}  // namespace
}  // namespace ulna::cpu
