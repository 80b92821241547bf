#include "formats/onnx/operators.hpp"

#include <algorithm>

#include "base/data_type.hpp"
#include "formats/onnx/operators/sequences.hpp"

namespace ulna::onnx {
namespace {

std::vector<Operator> gather_families() {
  const auto families = {
      activation_operators(),    arithmetic_operators(),
      attention_operators(),     contrib_attention_operators(),
      contrib_fused_operators(), contrib_weight_operators(),
      convolution_operators(),   einsum_operators(),
      host_operators(),          indexing_operators(),
      movement_operators(),      normalization_operators(),
      pooling_operators(),       product_operators(),
      quantization_operators(),  random_operators(),
      recurrent_operators(),     reduction_operators(),
      region_operators(),        resize_operators(),
      sampling_operators(),      sequence_operators(),
      shape_operators(),         signal_operators(),
  };
  std::vector<Operator> operators;
  for (const auto family : families)
    operators.insert(operators.end(), family.begin(), family.end());
  std::ranges::sort(operators, {}, &Operator::name);
  return operators;
}

/// Between 8-bit integers, applies `function` to all their 256 values now, and looks them up later.
Term tabulate(const OnnxNode& c, const Lower& function) {
  const Term x = c.weights(0);
  const std::optional<Encoding> target = c.target_for(x);
  if (!target || !is_8_bit(x.type())) return function(c);
  const Term steps = (c.iota(256) + lowest_value(x.type())).cast(x.type());
  const Term results = function(c.inner({steps.relabel(x.quantization())}));
  return x.apply(op::Lookup{}, {requantize(results, *target)});
}

}  // namespace

std::span<const Operator> all_operators() {
  // Never destroyed, because another thread may be loading while the process exits.
  static const auto& operators = *new std::vector<Operator>(gather_families());
  return operators;
}

const Operator* find_operator(std::string_view name) {
  const std::span<const Operator> operators = all_operators();
  const auto found = std::ranges::lower_bound(operators, name, {}, &Operator::name);
  return found != operators.end() && found->name == name ? &*found : nullptr;
}

Lower read(const Operator& entry, NodeReader& node) {
  Lower lower = entry.read(node);
  if (entry.quantized != Quantized::tabulated) return lower;
  return [lower = std::move(lower)](const OnnxNode& c) { return tabulate(c, lower); };
}

Lower read_as(std::string_view name, NodeReader& node) {
  return read(*find_operator(name), node);
}

}  // namespace ulna::onnx
