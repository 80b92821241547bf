#include <array>

#include "backends/cpu/rules.hpp"
#include "backends/cpu/workloads/lines.hpp"
#include "backends/cpu/workloads/quantized_softmax.hpp"

namespace ulna::cpu {
namespace {

class Softmax final : public CpuWorkload {
 public:
  Softmax(const op::Softmax& op, AxisSplit split, const NodeView& node, const Target& target)
      : kernels_(*target.kernels), options_{op.beta, op.log}, split_(split) {
    threads_ = target.threads_for(1.5 * static_cast<double>(node.input_info().shape.elements()));
    traits_ = {.kernel = "softmax", .in_place = {0}};
  }

 private:
  static constexpr int64_t short_line = 32;

  void compute(const Operands& operands) const override {
    for_each_lines(operands, split_, threads_, [&](const kernels::Lines& lines, int64_t) {
      if (split_.inner > 1) return kernels_.normalization.softmax_across(lines, options_);
      // The two ways sum in different orders, so the choice must not depend on a thread's share.
      if (split_.length <= short_line && split_.outer >= 8) return transposed(lines);
      kernels_.normalization.softmax_along(lines, options_);
    });
  }

  /// Short lines would leave most of each vector idle, so this turns them to lie across vectors.
  void transposed(const kernels::Lines& lines) const {
    constexpr int64_t batch = 64;
    alignas(buffer_alignment) std::array<float, batch * short_line> turned;
    const int64_t length = lines.length;
    for (int64_t first = 0; first < lines.count; first += batch) {
      const int64_t count = std::min(batch, lines.count - first);
      kernels_.moves.transpose({bytes_of(lines.input + first * length), 4 * length,
                                bytes_of(turned.data()), 4 * batch, count, length});
      kernels_.normalization.softmax_across({turned.data(), turned.data(), count, length, batch},
                                            options_);
      kernels_.moves.transpose({bytes_of(turned.data()), 4 * batch,
                                bytes_of(lines.output + first * length), 4 * length, length,
                                count});
    }
  }

  const kernels::Kernels& kernels_;
  kernels::Softmax options_;
  AxisSplit split_;
};

WorkloadPointer make(const op::Softmax& op, const NodeView& node, const Target& target) {
  const AxisSplit split = *AxisSplit::of(node.input_info().shape, Axes::only(op.axis));
  if (node.input_info().quantization) return make_quantized_softmax(op, split, node, target);
  if (node.input_info().type != DataType::float32) return make_plain(node);
  return std::make_unique<Softmax>(op, split, node, target);
}

}  // namespace

Rules softmax_rules() {
  return {rule_for<op::Softmax>(make)};
}

}  // namespace ulna::cpu
