#include "backends/cpu/products/dynamic_epilogue.hpp"

namespace ulna::cpu {

DynamicEpilogueTables::DynamicEpilogueTables(const LayerSpec& spec, const NodeView& node)
    : inputs_(spec.dynamic),
      filters_(spec.filters),
      length_(table_length(spec)),
      one_scale_(inputs_.scales > 0 && node.input_info(inputs_.scales).shape.elements() == 1) {}

kernels::DynamicEpilogueParams DynamicEpilogueTables::fill(const Operands& operands,
                                                           std::byte* scratch) const {
  const auto table = [&]<class T>(int index, int input, T filler) {
    T* const entries = reinterpret_cast<T*>(scratch) + index * length_;
    const int64_t given = input > 0 ? filters_ : 0;
    if (given > 0) std::copy_n(data_of<T>(operands.inputs[input]), given, entries);
    std::fill(entries + given, entries + length_, filler);
    return entries;
  };
  const int32_t* const bias = table(0, inputs_.bias, int32_t{0});
  if (inputs_.scales == 0) return {bias};
  const float* const scales = one_scale_
                                  ? table(1, 0, *data_of<float>(operands.inputs[inputs_.scales]))
                                  : table(1, inputs_.scales, 0.0F);
  // Adding -0 changes nothing, not even the sign of a zero.
  return {bias, scales, table(2, inputs_.addends, -0.0F)};
}

}  // namespace ulna::cpu
