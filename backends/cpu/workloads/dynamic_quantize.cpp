#include <span>

#include <ulna/backend/formulas.hpp>

#include "backends/cpu/kernels/folds.hpp"
#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

class DynamicQuantize final : public CpuWorkload {
 public:
  DynamicQuantize(const op::DynamicQuantize& /*op*/, const NodeView& node, const Target& target)
      : kernels_(*target.kernels), count_(node.input_info().shape.elements()) {
    threads_ = target.threads_for(0.5 * static_cast<double>(count_));
    traits_ = {.kernel = "dynamic_quantize"};
    reserve_scratch(threads_ * sizeof(DynamicRange));
  }

 private:
  /// Few enough elements that the second of two passes finds them in the nearest cache.
  static constexpr int64_t block = 4096;

  void compute(const Operands& operands) const override {
    const float* input = data_of<float>(operands.inputs[0]);
    const DynamicRange range =
        measure(operands.context, input, data_of<DynamicRange>(operands.scratch));
    const kernels::MapConstants constants{.alpha = range.scale(),
                                          .output = {{.zero_point = range.zero_point()}}};
    *data_of<float>(operands.outputs[1]) = range.scale();
    *data_of<uint8_t>(operands.outputs[2]) = range.zero_point();
    std::byte* output = data_of(operands.outputs[0]);
    parallel_ranges(operands.context, threads_, count_, block,
                    [&](int64_t first, int64_t count, int) {
                      kernels_.byte_maps.quantize({.rows = 1,
                                                   .columns = count,
                                                   .inputs = {{bytes_of(input + first)}},
                                                   .output = output + first},
                                                  constants);
                    });
  }

  DynamicRange measure(const Context& context, const float* input, DynamicRange* by_worker) const {
    std::uninitialized_value_construct_n(by_worker, threads_);
    parallel_ranges(context, threads_, count_, block,
                    [&](int64_t first, int64_t count, int worker) {
                      by_worker[worker].include(range_of(std::span(input + first, count)));
                    });
    DynamicRange range;
    for (const DynamicRange& part : std::span(by_worker, threads_)) range.include(part);
    return range;
  }

  DynamicRange range_of(std::span<const float> elements) const {
    DynamicRange range;
    for (int64_t first = 0; first < std::ssize(elements); first += block) {
      const int64_t length = std::min(block, std::ssize(elements) - first);
      for (const bool least : {true, false}) {
        float extreme = 0;
        kernels_.folds.extreme.along({.input = bytes_of(&elements[first]),
                                      .output = bytes_of(&extreme),
                                      .count = 1,
                                      .length = length,
                                      .least = least});
        range.include(extreme);
      }
    }
    return range;
  }

  const kernels::Kernels& kernels_;
  int64_t count_;
};

}  // namespace

Rules dynamic_quantize_rules() {
  return {rule_for<op::DynamicQuantize>(construct<DynamicQuantize>)};
}

}  // namespace ulna::cpu
