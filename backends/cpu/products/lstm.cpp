#include <cstring>

#include "backends/cpu/kernels/recurrent.hpp"
#include "backends/cpu/products/panels.hpp"
#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

/// Each step waits for the last, so threads share the sequences of a batch, and nothing else.
class Lstm final : public CpuWorkload {
 public:
  Lstm(const op::Lstm& op, const NodeView& node, const Target& target)
      : op_(op),
        cell_kernel_(target.kernels->recurrent.lstm_cell),
        steps_(node.output_info().shape[0]),
        batch_(node.output_info().shape[1]),
        units_(node.output_info().shape[2]),
        panels_(target.kernels->floats, 4 * units_, units_),
        weights_(packed_weights(node.context(), Weights::of(node.input(1)), {units_, 1}, panels_,
                                target)) {
    threads_ = target.threads_for(static_cast<double>(steps_ * batch_ * units_ * units_) / 4);
    traits_ = {.kernel = "lstm", .keeps = {1}};
    reserve_scratch(batch_ * 4 * units_ * sizeof(float));
  }

 private:
  void compute(const Operands& operands) const override {
    parallel_ranges(
        operands.context, threads_, batch_, panels_.tile_rows(),
        [&](int64_t first, int64_t count, int) { run_sequences(operands, first, count); });
  }

  void run_sequences(const Operands& operands, int64_t first, int64_t count) const {
    const int64_t state_bytes = units_ * sizeof(float);
    const int64_t gate_bytes = 4 * state_bytes;
    float* gates = data_of<float>(operands.scratch) + first * 4 * units_;
    float* cell = data_of<float>(operands.outputs[2]) + first * units_;
    float* hidden = data_of<float>(operands.inputs[2]) + first * units_;
    std::memcpy(cell, data_of<float>(operands.inputs[3]) + first * units_, count * state_bytes);
    for (int64_t done = 0; done < steps_ && !operands.context.is_cancelled(); ++done) {
      const int64_t row = (op_.recurrence.reverse ? steps_ - 1 - done : done) * batch_ + first;
      panels_.multiply(bytes_of(hidden), state_bytes, count, weights_.bytes.data(),
                       {.data = bytes_of(gates),
                        .stride = gate_bytes,
                        .residual = data_of(operands.inputs[0]) + row * gate_bytes,
                        .residual_stride = gate_bytes});
      hidden = data_of<float>(operands.outputs[0]) + row * units_;
      for (int64_t i = 0; i < count; ++i) {
        cell_kernel_({gates + i * 4 * units_, units_, cell + i * units_, hidden + i * units_,
                      static_cast<float>(op_.cell_bounds.min),
                      static_cast<float>(op_.cell_bounds.max)});
      }
    }
    std::memcpy(data_of<float>(operands.outputs[1]) + first * units_, hidden, count * state_bytes);
  }

  op::Lstm op_;
  void (*cell_kernel_)(const kernels::LstmCell&);
  int64_t steps_;
  int64_t batch_;
  int64_t units_;
  Panels panels_;
  Buffer weights_;
};

Support check(const op::Lstm& /*op*/, const NodeView& node) {
  if (!node.input(1).is_constant()) return Support::no("takes only constant weights");
  return if_type(node.input_info().type == DataType::float32, node.input_info());
}

}  // namespace

Rules recurrent_rules() {
  return {rule_for<op::Lstm>(construct<Lstm>, check)};
}

}  // namespace ulna::cpu
