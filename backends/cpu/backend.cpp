#include "backends/cpu/backend.hpp"

#include <algorithm>

#include "backends/cpu/fusion.hpp"
#include "backends/cpu/kernels/isa.hpp"
#include "backends/cpu/rules.hpp"
#include "base/hash_map.hpp"
#include "base/parse.hpp"
#include "os/machine.hpp"

namespace ulna::cpu {
namespace {

bool has_empty_operand(const NodeView& node) {
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (node.input_info(i).shape.elements() == 0) return true;
  }
  for (size_t i = 0; i < node.output_count(); ++i) {
    if (node.output_info(i).shape.elements() == 0) return true;
  }
  return false;
}

/// Null if the node's kind has no kernels.
const Rule* rule_of(const NodeView& node) {
  static const auto& rules = *[] {
    // Never freed, because another thread may be planning as the process exits.
    auto* all = new HashMap<std::string_view, Rule>;
    for (const auto table : rule_tables) {
      for (const Rule& rule : table()) all->emplace(rule.kind, rule);
    }
    return all;
  }();
  const auto found = rules.find(node.kind());
  return found == rules.end() ? nullptr : &found->second;
}

/// Null if no kernel serves the node.
WorkloadPointer make_by_rule(const NodeView& node, const Target& target) {
  const Rule* rule = rule_of(node);
  if (rule == nullptr || (!rule->takes_empty_operands && has_empty_operand(node))) return nullptr;
  return !rule->check || rule->check(node).supported ? rule->make(node, target) : nullptr;
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Options& options, const BackendOptionValues& values)
      : target_{kernels::find_isa(options.isa).kernels,
                std::min(options.threads > 0 ? options.threads : available_threads(), max_threads),
                options.fast_math, parse_flag("the option cpu.winograd", values.at("winograd"))} {}

  std::vector<OperatorVersion> operators() const override { return all_operators(); }
  bool takes_moving_extents() const override { return true; }

  Support supports(const NodeView& /*node*/) const override { return Support::yes(); }

  Rewrite rewrite(const SubgraphView& subgraph) const override {
    Rewrite result{.substitutions = fuse(subgraph, target_)};
    result.leave_rest_untouched(subgraph);
    return result;
  }

  std::unique_ptr<Workload> make_workload(const NodeView& node) const override {
    if (node.as<op::Precompiled>()) return make_fused(node, target_);
    WorkloadPointer workload = make_by_rule(node, target_);
    return workload ? std::move(workload) : make_plain(node);
  }

 private:
  Target target_;
};

}  // namespace

BackendInfo backend_info() {
  return {.id = "cpu",
          .description = "Vector kernels on this machine's processor",
          .options = {{"winograd", "on",
                       "Faster 3x3 convolutions, with four times their weights: on or off"}},
          .make = [](const Options& options, const BackendOptionValues& values) {
            return std::make_unique<CpuBackend>(options, values);
          }};
}

}  // namespace ulna::cpu
