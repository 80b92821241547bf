#include "backends/cpu/workloads/counting.hpp"

#include <type_traits>

#include "backends/cpu/rules.hpp"

// The small integer steps with which a model finds its lengths and positions.

namespace ulna::cpu {
namespace {

class CountUp final : public CpuWorkload {
 public:
  CountUp(const op::Range& op, const NodeView& /*node*/, const Target& /*target*/) : op_(op) {
    traits_.kernel = "range";
  }

 private:
  void compute(const Operands& operands) const override {
    auto* numbers = data_of<int64_t>(operands.outputs[0]);
    for (int64_t i = 0; i < op_.count; ++i) numbers[i] = op_.start + i;
  }

  op::Range op_;
};

/// Unsigned, so that sums wrap.
template <std::unsigned_integral Word>
class IntegerSum final : public CpuWorkload {
 public:
  explicit IntegerSum(Axes axes) : axes_(axes) {
    traits_.kernel = "sum";
    traits_.follows_extents = true;
  }

 private:
  void compute(const Operands& operands) const override {
    const auto [outer, length, inner] = *AxisSplit::of(operands.inputs[0]->shape(), axes_);
    const Word* terms = data_of<Word>(operands.inputs[0]);
    Word* sums = data_of<Word>(operands.outputs[0]);
    for (int64_t sum = 0; sum < outer * inner; ++sum) {
      const Word* first = terms + sum / inner * length * inner + sum % inner;
      Word total = 0;
      for (int64_t i = 0; i < length; ++i) total += first[i * inner];
      sums[sum] = total;
    }
  }

  Axes axes_;
};

}  // namespace

bool is_integer_sum(const op::Reduce& op, const TensorInfo& input) {
  return op.kind == ReduceKind::sum && !input.quantization &&
         (input.type == DataType::int32 || input.type == DataType::int64);
}

WorkloadPointer make_integer_sum(const op::Reduce& op, const TensorInfo& input) {
  if (input.type == DataType::int32) return std::make_unique<IntegerSum<uint32_t>>(op.axes);
  return std::make_unique<IntegerSum<uint64_t>>(op.axes);
}

Rules counting_rules() {
  return {rule_for<op::Range>(construct<CountUp>)};
}

}  // namespace ulna::cpu
