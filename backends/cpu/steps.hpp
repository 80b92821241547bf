#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include "backends/cpu/step.hpp"

// The operators that the back end has kernels for. Each file in products/ and steps/ that runs some
// ends with a table of them.

namespace ulna::cpu {

/// How one kind of operator becomes a step. Neither function meets a node with an empty operand.
struct StepRule {
  std::string_view kind;
  std::function<Support(const NodeView&)> check;
  /// Called only where `check` agreed.
  std::function<StepPointer(const NodeView&, const Target&)> make;
};

using StepRules = std::vector<StepRule>;

/// Without a `check`, it takes every node of the kind.
template <class Kind>
StepRule rule_for(StepPointer (*make)(const Kind&, const NodeView&, const Target&),
                  Support (*check)(const Kind&, const NodeView&) = nullptr) {
  return {
      Kind::name,
      [=](const NodeView& node) { return check ? check(*node.as<Kind>(), node) : Support::yes(); },
      [=](const NodeView& node, const Target& target) {
        return make(*node.as<Kind>(), node, target);
      }};
}

/// The `make` of a kind that always becomes one class of step.
template <class Built, class Kind>
StepPointer construct(const Kind& op, const NodeView& node, const Target& target) {
  return std::make_unique<Built>(op, node, target);
}

StepRules attention_steps();
StepRules dynamic_quantize_steps();
StepRules elementwise_steps();
StepRules fourier_steps();
StepRules lstm_steps();
StepRules movement_steps();
StepRules normalization_steps();
StepRules plain_steps();
StepRules pooling_steps();
StepRules product_steps();
StepRules resampling_steps();
StepRules top_k_steps();
StepRules transposed_conv_steps();

inline constexpr std::array step_tables{
    attention_steps,      dynamic_quantize_steps, elementwise_steps,   fourier_steps,
    lstm_steps,           movement_steps,         normalization_steps, plain_steps,
    pooling_steps,        product_steps,          resampling_steps,    top_k_steps,
    transposed_conv_steps};

/// Runs the node as `reference` does: for rare operators, for the scalar integer recipes that
/// only `exact` asks for, and for empty operands.
inline StepPointer make_plain(const NodeView& node) {
  return make_plain_workload(node, "plain");
}

}  // namespace ulna::cpu
