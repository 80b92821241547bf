#include <array>
#include <span>

#include "backends/cpu/rules.hpp"
#include "ops/support/suppression.hpp"

namespace ulna::cpu {
namespace {

/// Input `Scores` has the shape that decides how much memory it needs. It is no `CpuWorkload`,
/// because a denormal score still passes a threshold of 0.
template <class Kind, size_t Scores>
class Suppress final : public Workload {
 public:
  Suppress(const Kind& op, const NodeView& node, const Target& /*target*/)
      : op_(op), scratch_bytes_(op::workspace_bytes(op, node.input_info(Scores).shape)) {}

  WorkloadTraits traits() const override {
    return {.kernel = "suppress", .scratch_bytes = scratch_bytes_};
  }

  void run(const Operands& operands) const override {
    Tensors inputs;
    Tensors outputs;
    op::suppress(operands.context, op_, borrow(operands.inputs, inputs),
                 borrow(operands.outputs, outputs), data_of(operands.scratch));
  }

 private:
  using Tensors = std::array<Tensor, 5>;

  static std::span<const Tensor> borrow(std::span<TensorHandle* const> handles, Tensors& tensors) {
    for (size_t i = 0; i < handles.size(); ++i) {
      const TensorInfo& info = handles[i]->info();
      tensors[i] = Tensor::borrow(info, std::span(data_of(handles[i]), info.bytes()));
    }
    return std::span(tensors).first(handles.size());
  }

  Kind op_;
  uint64_t scratch_bytes_;
};

}  // namespace

Rules detection_rules() {
  return {rule_for<op::SuppressOverlaps>(construct<Suppress<op::SuppressOverlaps, 1>>),
          rule_for<op::Detect>(construct<Suppress<op::Detect, 3>>)};
}

}  // namespace ulna::cpu
