#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include "backends/cpu/workload.hpp"

// The operators that the back end has kernels for. Each file in products/ and workloads/ that runs
// some ends with a table of them.

namespace ulna::cpu {

/// How one kind of operator becomes a workload.
struct Rule {
  std::string_view kind;
  /// Which nodes its kernels serve. If it is empty, `make` is offered them all.
  std::function<Support(const NodeView&)> check;
  /// Called only where `check` agreed. It may still give null.
  std::function<WorkloadPointer(const NodeView&, const Target&)> make;
  /// Unless this is set, neither function meets a node with an empty operand.
  bool takes_empty_operands = false;
};

using Rules = std::vector<Rule>;

/// Without a `check`, it takes every node of the kind.
template <class Kind>
Rule rule_for(WorkloadPointer (*make)(const Kind&, const NodeView&, const Target&),
              Support (*check)(const Kind&, const NodeView&) = nullptr) {
  return {
      Kind::name,
      [=](const NodeView& node) { return check ? check(*node.as<Kind>(), node) : Support::yes(); },
      [=](const NodeView& node, const Target& target) {
        return make(*node.as<Kind>(), node, target);
      }};
}

/// One `make` for several kinds.
template <class... Kinds>
Rules rules_for(WorkloadPointer (*make)(const NodeView&, const Target&)) {
  Rules rules;
  for (const std::string_view kind : {Kinds::name...}) rules.push_back({kind, {}, make});
  return rules;
}

/// The `make` of a kind that always becomes one class of step.
template <class Built, class Kind>
WorkloadPointer construct(const Kind& op, const NodeView& node, const Target& target) {
  return std::make_unique<Built>(op, node, target);
}

Rules attention_rules();
Rules cached_attention_rules();
Rules detection_rules();
Rules determinant_rules();
Rules dynamic_quantize_rules();
Rules elementwise_rules();
Rules forest_rules();
Rules fourier_rules();
Rules indexing_rules();
Rules linear_attention_rules();
Rules movement_rules();
Rules normalization_rules();
Rules overlap_add_rules();
Rules pool_rules();
Rules product_rules();
Rules quantized_lstm_rules();
Rules recurrent_rules();
Rules reduce_rules();
Rules resize_rules();
Rules rotary_rules();
Rules sampling_rules();
Rules softmax_rules();
Rules strip_gather_rules();
Rules strip_product_rules();
Rules svdf_rules();
Rules top_k_rules();
Rules transposed_conv_rules();
Rules unique_rules();

inline constexpr std::array rule_tables{attention_rules,
                                        cached_attention_rules,
                                        detection_rules,
                                        determinant_rules,
                                        dynamic_quantize_rules,
                                        elementwise_rules,
                                        forest_rules,
                                        fourier_rules,
                                        indexing_rules,
                                        linear_attention_rules,
                                        movement_rules,
                                        normalization_rules,
                                        overlap_add_rules,
                                        pool_rules,
                                        product_rules,
                                        quantized_lstm_rules,
                                        recurrent_rules,
                                        reduce_rules,
                                        resize_rules,
                                        rotary_rules,
                                        sampling_rules,
                                        softmax_rules,
                                        strip_gather_rules,
                                        strip_product_rules,
                                        svdf_rules,
                                        top_k_rules,
                                        transposed_conv_rules,
                                        unique_rules};

/// Runs the node as `reference` does. Any that no rule serves runs so: rare operators and types,
/// the scalar integer recipes that only `exact` asks for, and empty operands.
inline WorkloadPointer make_plain(const NodeView& node) {
  return make_plain_workload(node, "plain");
}

}  // namespace ulna::cpu
