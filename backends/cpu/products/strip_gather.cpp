#include "backends/cpu/products/strip_product.hpp"
#include "backends/cpu/rules.hpp"
#include "base/text.hpp"
#include "ops/support/indices.hpp"

namespace ulna::cpu {
namespace {

/// Reads a table in the layout that products do, so one that is also an output layer is held once.
class StripGather final : public CpuWorkload {
 public:
  StripGather(const StripSource& table, int indices, const NodeView& node, const Target& target)
      : target_(target),
        strips_(node.context(), table, target),
        rows_(table.columns),
        indices_(indices),
        wide_(node.input_info(indices).type == DataType::int64) {
    traits_.kernel = text("gather {}", strips_.name());
    traits_.follows_extents = true;
    for (int i = 0; i < indices; ++i) traits_.keeps.push_back(i);
    threads_ = target.threads;
    reserve_shares(checked_mul(table.format.depth, strips_.lanes() * kernels::unit_bytes));
  }

 private:
  void compute(const Operands& operands) const override {
    const TensorHandle* indices = operands.inputs[indices_];
    const int64_t count = indices->shape().elements();
    const auto row_at = [&](int64_t i) {
      return op::checked_index(wide_ ? data_of<int64_t>(indices)[i] : data_of<int32_t>(indices)[i],
                               rows_);
    };
    // Only the caller's thread may throw.
    for (int64_t i = 0; i < count; ++i) row_at(i);

    const int64_t depth = strips_.format().depth;
    const int64_t lanes = strips_.lanes();
    const int threads = target_.threads_for(3 * static_cast<double>(count * depth));
    parallel_for(operands.context, threads, count, [&](int64_t i, int worker) {
      auto* const panel = reinterpret_cast<float*>(share_of(operands, worker));
      const int64_t row = row_at(i);
      target_.kernels->float_strips.widen(strips_.format(), strips_.at(row), 1, panel);
      float* const to = data_of<float>(operands.outputs[0]) + i * depth;
      for (int64_t k = 0; k < depth; ++k) to[k] = panel[k * lanes + row % lanes];
    });
  }

  Target target_;
  Strips strips_;
  int64_t rows_;
  int indices_;
  bool wide_;
};

Support check(const op::DequantizeBlocks& /*op*/, const NodeView& node) {
  return node.input_count() > 3 ? check_blocks(node, 0)
                                : Support::no("takes only constant weights");
}

WorkloadPointer make(const op::DequantizeBlocks& op, const NodeView& node, const Target& target) {
  return make_strip_gather(StripSource::of_blocks(op.format, node, 0), 3, node, target);
}

}  // namespace

WorkloadPointer make_strip_gather(const StripSource& table, int indices, const NodeView& node,
                                  const Target& target) {
  return std::make_unique<StripGather>(table, indices, node, target);
}

Rules strip_gather_rules() {
  return {rule_for<op::DequantizeBlocks>(make, check)};
}

}  // namespace ulna::cpu
