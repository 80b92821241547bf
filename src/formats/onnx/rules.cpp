#include "formats/onnx/rules.hpp"

#include <algorithm>
#include <array>

#include "formats/onnx/operators/containers.hpp"

namespace ulna::onnx {
namespace {

std::vector<Rule> gather_families() {
  std::vector<Rule> rules;
  for (const auto family : {activation_rules,    arithmetic_rules,
                            attention_rules,     classifier_rules,
                            container_rules,     contrib_attention_rules,
                            contrib_fused_rules, contrib_weight_rules,
                            conversion_rules,    convolution_rules,
                            einsum_rules,        encoder_rules,
                            indexing_rules,      movement_rules,
                            normalization_rules, packing_rules,
                            pooling_rules,       product_rules,
                            quantization_rules,  random_rules,
                            recurrent_rules,     reduction_rules,
                            region_rules,        resize_rules,
                            sampling_rules,      shape_rules,
                            signal_rules,        string_rules,
                            tree_rules}) {
    std::ranges::copy(family(), std::back_inserter(rules));
  }
  std::ranges::sort(rules, {}, &Rule::name);
  return rules;
}

/// Those that only move elements, or look only at shapes, serve every type.
void pass_carried_types_on(std::string_view name, NodeReader& reader) {
  constexpr auto moves = std::to_array<std::string_view>({"CenterCropPad",
                                                          "Compress",
                                                          "Concat",
                                                          "DepthToSpace",
                                                          "Expand",
                                                          "Flatten",
                                                          "Gather",
                                                          "GatherElements",
                                                          "GatherND",
                                                          "Identity",
                                                          "Pad",
                                                          "Reshape",
                                                          "ReverseSequence",
                                                          "ScatterElements",
                                                          "ScatterND",
                                                          "Slice",
                                                          "SpaceToDepth",
                                                          "Split",
                                                          "Squeeze",
                                                          "Tile",
                                                          "Transpose",
                                                          "Trilu",
                                                          "Unsqueeze",
                                                          "Where",
                                                          "ai.onnx.ml:ArrayFeatureExtractor"});
  if (name == "Shape" || name == "Size") reader.carried(0);
  const int first = name == "Where" ? 1 : 0;
  const std::optional<DataType> type = reader.operand(first).carried;
  if (!type || std::ranges::count(moves, name) == 0) return;
  if (name.starts_with("Scatter") && reader.string("reduction", "none") != "none") return;
  for (int index = first; index < reader.input_count(); ++index) {
    if (name == "Concat" || name == "Where" || reader.operand(index).carried == type)
      reader.expect_carried(index, type);
  }
  for (int index = 0; index < reader.output_count(); ++index) reader.gives(index, type);
}

/// Between 8-bit integers, applies `function` to all their 256 values now, and looks them up later.
Term tabulate(const OnnxNode& node, const Lower& function) {
  const Term x = node.weights(0);
  const std::optional<Encoding> target = node.target_for(x);
  if (!target || !is_8_bit(x.type())) return function(node);
  const Term steps = (node.iota(256) + lowest_value(x.type())).cast(x.type());
  const Term results = function(node.inner({steps.relabel(x.quantization())}));
  return x.apply(op::Lookup{}, {requantize(results, *target)});
}

}  // namespace

std::span<const Rule> all_rules() {
  // Never destroyed, because another thread may be loading while the process exits.
  static const auto& rules = *new std::vector<Rule>(gather_families());
  return rules;
}

const Rule* find_rule(std::string_view name) {
  const std::span<const Rule> rules = all_rules();
  const auto found = std::ranges::lower_bound(rules, name, {}, &Rule::name);
  return found != rules.end() && found->name == name ? &*found : nullptr;
}

Lower read(const Rule& rule, NodeReader& reader) {
  pass_carried_types_on(rule.name, reader);
  Lower lower = rule.read(reader);
  if (rule.quantized != Quantized::tabulated) return lower;
  return [lower = std::move(lower)](const OnnxNode& node) { return tabulate(node, lower); };
}

Lower read_as(std::string_view name, NodeReader& reader) {
  return read(*find_rule(name), reader);
}

}  // namespace ulna::onnx
