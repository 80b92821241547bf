#include <algorithm>

#include "backends/cpu/kernels/recurrent.hpp"
#include "backends/cpu/rules.hpp"
#include "ops/fixed_point/gates.hpp"
#include "ops/support/history.hpp"

namespace ulna::cpu {
namespace {

/// The time filter of an SVDF, in floats or in integers. It is too little work for threads.
class SvdfWorkload final : public CpuWorkload {
 public:
  template <class Kind>
  SvdfWorkload(const Kind& /*op*/, const NodeView& node, const Target& target)
      : kernels_(target.kernels->recurrent),
        batch_(node.input_info().shape[0]),
        units_(node.input_info().shape[1]),
        length_(node.input_info().shape[2]),
        filters_(node.input_count() > 3 ? node.input_info(3).shape.elements() : 0),
        result_(node.output_info().quantization) {
    traits_.kernel = "svdf";
    if (!result_) return;
    const auto [mantissa, exponent] = fixed_point::svdf_multiplier(
        node.input_info(0).quantization, node.input_info(1).quantization, result_);
    multiplier_ = {mantissa, exponent};
    // The kernel stores whole vectors.
    reserve_scratch(units_ + target.kernels->floats.lanes);
  }

 private:
  void compute(const Operands& operands) const override {
    if (!result_) {
      const float* const history = latest_history<float>(operands);
      for (int64_t row = 0; row < batch_; ++row) {
        kernels_.filter(history + row * units_ * length_, data_of<float>(operands.inputs[1]),
                        data_of<float>(operands.inputs[2]), units_, length_,
                        data_of<float>(operands.outputs[0]) + row * units_);
      }
      return;
    }
    const int16_t* const history = latest_history<int16_t>(operands);
    auto* const results = data_of<int8_t>(operands.scratch);
    for (int64_t row = 0; row < batch_; ++row) {
      kernels_.integers.filter(history + row * units_ * length_,
                               data_of<int16_t>(operands.inputs[1]),
                               data_of<int32_t>(operands.inputs[2]), length_,
                               {.count = units_,
                                .multiplier = multiplier_,
                                .zero_point = result_.zero_point(),
                                .values = results});
      std::copy_n(results, units_, data_of<int8_t>(operands.outputs[0]) + row * units_);
    }
  }

  template <class Element>
  const Element* latest_history(const Operands& operands) const {
    if (filters_ == 0) return data_of<Element>(operands.inputs[0]);
    op::advance_history(data_of(operands.inputs[0]), data_of(operands.inputs[3]),
                        batch_ * units_ * length_, filters_, sizeof(Element),
                        data_of(operands.outputs[1]));
    return data_of<Element>(operands.outputs[1]);
  }

  const kernels::RecurrentKernels& kernels_;
  int64_t batch_;
  int64_t units_;
  int64_t length_;
  /// Of the whole batch, or 0 if the node has no features.
  int64_t filters_;
  Quantization result_;
  kernels::FixedMultiplier multiplier_;
};

Support check(const op::QuantizedSvdf& /*op*/, const NodeView& node) {
  const bool fits = node.input_info().shape[2] < kernels::longest_filter;
  return fits ? Support::yes() : Support::no("has no kernel for so long a history");
}

Support check(const op::Svdf& /*op*/, const NodeView& node) {
  return if_type(node.input_info().type == DataType::float32, node.input_info());
}

}  // namespace

Rules svdf_rules() {
  return {rule_for<op::Svdf>(construct<SvdfWorkload>, check),
          rule_for<op::QuantizedSvdf>(construct<SvdfWorkload>, check)};
}

}  // namespace ulna::cpu
