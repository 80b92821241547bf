#include <algorithm>
#include <cstring>

#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/map.hpp"

namespace ulna::cpu {
namespace {

/// Each task takes one group's state through all the steps.
class LinearAttention final : public CpuWorkload {
 public:
  LinearAttention(const op::LinearAttention& op, const NodeView& node, const Target& target)
      : update_(target.kernels->attention.update_state),
        exp_(float_mapping(*target.kernels, "exp").kernel),
        keys_(node.input_info(1).shape),
        decays_(op.has_decay ? node.input_info(4).shape[3] : 0),
        rates_(node.input_count() > (op.has_decay ? 5 : 4)
                   ? node.input_info(node.input_count() - 1).shape[2]
                   : 0),
        prototype_{.depth = keys_[3],
                   .columns = node.input_info(2).shape[3],
                   .stride = node.input_info(2).shape[3],
                   .decay_step = decays_ > 1 ? 1 : 0,
                   .heads = node.input_info().shape[2] / keys_[2],
                   .scale = op.scale} {
    threads_ = target.threads_for(static_cast<double>(keys_.elements() * prototype_.columns) / 4);
    traits_.kernel = "linear attention";
    reserve_shares(4 * keys_[3]);
  }

 private:
  void compute(const Operands& operands) const override {
    parallel_for(operands.context, threads_, keys_[0] * keys_[2], [&](int64_t state, int worker) {
      run_steps(operands, state, reinterpret_cast<float*>(share_of(operands, worker)));
    });
  }

  void run_steps(const Operands& operands, int64_t state, float* decays) const {
    const auto input = [&](size_t index) { return data_of<float>(operands.inputs[index]); };
    kernels::StateUpdate call = prototype_;
    const int64_t cells = call.depth * call.columns;
    call.state = data_of<float>(operands.outputs[1]) + state * cells;
    std::memcpy(call.state, input(3) + state * cells, cells * sizeof(float));
    call.decays = decays;
    decays[0] = 1;
    const int64_t groups = keys_[2];
    for (int64_t step = 0; step < keys_[1] && !operands.context.is_cancelled(); ++step) {
      const int64_t token = state / groups * keys_[1] + step;
      const int64_t row = token * groups + state % groups;
      call.queries = input(0) + row * call.heads * call.depth;
      call.key = input(1) + row * call.depth;
      call.value = input(2) + row * call.columns;
      call.results = data_of<float>(operands.outputs[0]) + row * call.heads * call.columns;
      if (rates_ > 0) call.rate = input(operands.inputs.size() - 1) + (rates_ == 1 ? token : row);
      if (decays_ > 0) {
        exp_({.rows = 1,
              .columns = decays_,
              .inputs = {{bytes_of(input(4) + row * decays_)}},
              .output = bytes_of(decays)},
             {});
      }
      update_(call);
    }
  }

  void (*update_)(const kernels::StateUpdate&);
  kernels::MapKernel exp_;
  Shape keys_;
  /// How many each group has at each step, and how many each step has. Either may be 0.
  int64_t decays_;
  int64_t rates_;
  kernels::StateUpdate prototype_;
};

WorkloadPointer make(const op::LinearAttention& op, const NodeView& node, const Target& target) {
  if (node.input_info().type != DataType::float32) return make_plain(node);
  return std::make_unique<LinearAttention>(op, node, target);
}

}  // namespace

Rules linear_attention_rules() {
  return {rule_for<op::LinearAttention>(make)};
}

}  // namespace ulna::cpu
