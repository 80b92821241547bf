#include "runtime/moving_steps.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/fail.hpp"
#include "runtime/view_access.hpp"

namespace ulna {
namespace {

bool lists(const std::vector<int>& inputs, int input) {
  return std::ranges::find(inputs, input) != inputs.end();
}

/// Whether a workload with these traits can take the step's operands where they were planned. It
/// need not take strides that none of them has.
bool suits_memory(const WorkloadTraits& traits, const Step& step, const Schedule& schedule) {
  const auto is_strided = [&](int tensor) {
    return tensor != none && schedule.tensors[tensor].row_stride != 0;
  };
  const std::span<const int> inputs = schedule.inputs_of(step);
  for (int i = 0; i < step.input_count; ++i) {
    if (is_strided(inputs[i]) && !lists(traits.strided_inputs, i)) return false;
    if (lists(step.traits.in_place, i) && !lists(traits.in_place, i)) return false;
  }
  return (traits.strided_output || std::ranges::none_of(schedule.outputs_of(step), is_strided)) &&
         traits.keeps == step.traits.keeps && traits.updates == step.traits.updates;
}

/// Whether a back end may fuse the operator without knowing which of its attributes move. A product
/// that is fused with a view which cuts its rows would keep the number of columns.
bool may_be_fused(const Op& op) {
  if (op.is<op::Conv>() || op.is<op::TransposedConv>()) return true;
  return op.is<op::Reshape>() || (op.is<op::View>() && !op.extents("starts").moves() &&
                                  !op.extents("shape").back().moves());
}

}  // namespace

std::vector<std::pair<ValueId, Op>> take_moving_operators(Graph& graph) {
  std::vector<std::pair<ValueId, Op>> taken;
  for (Node& node : graph.nodes) {
    if (node.op.moves())
      taken.emplace_back(node.outputs[0], std::exchange(node.op, node.op.sample()));
  }
  return taken;
}

void find_moving_operators(std::vector<std::pair<ValueId, Op>> taken, Schedule& schedule) {
  if (taken.empty()) return;
  std::unordered_map<ValueId, int> producers;
  const Graph& graph = schedule.graph();
  for (auto id = -static_cast<int>(graph.replaced.size()); id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.node(id);
    if (!node.is<op::Precompiled>() && !node.outputs.empty()) producers[node.outputs[0]] = id;
  }
  for (auto& [output, op] : taken) {
    const int producer = producers.at(output);
    if (producer < 0 && !may_be_fused(op)) throw MustBeFixed{};
    schedule.moving_operators.emplace(producer, std::move(op));
  }
}

MovingSteps::MovingSteps(const Schedule& schedule) : schedule_(schedule) {
  for (int index = 0; index < std::ssize(schedule.steps); ++index) {
    if (schedule.steps[index].is_remade && schedule.steps[index].runs()) steps_.push_back(index);
  }
}

std::span<const MovingSteps::Remade> MovingSteps::workloads_at(const Context& call,
                                                               FormulaValues values) {
  if (steps_.empty()) return {};
  const auto found = std::ranges::find_if(
      kept_, [&](const Workloads& set) { return std::ranges::equal(set.values, values); });
  if (found != kept_.end()) {
    std::rotate(kept_.begin(), found, found + 1);
    return kept_.front().remade;
  }

  // With what planning learnt of the weights, no workload reads them again.
  if (!folds_) folds_ = schedule_.precedent.folds;
  ConstantCache cache(*folds_, false, schedule_.precedent.weights);
  const Context context = call.with_constant_cache(&cache);
  const Graph& graph = graph_at(values);
  Workloads set{{values.begin(), values.end()}, {}};
  set.remade.reserve(steps_.size());
  for (const int index : steps_)
    set.remade.push_back(remake(context, schedule_.steps[index], graph));

  if (kept_.size() == max_kept) kept_.pop_back();
  return kept_.insert(kept_.begin(), std::move(set))->remade;
}

MovingSteps::Remade MovingSteps::remake(const Context& context, const Step& step,
                                        const Graph& graph) const {
  const Backend& backend = *schedule_.runtime.backends()[step.backend].backend;
  const NodeView node = node_view(context, graph, step.node);
  try {
    const bool taken = node.as<op::Precompiled>() != nullptr || backend.supports(node).supported;
    if (std::unique_ptr<Workload> workload = taken ? backend.make_workload(node) : nullptr) {
      const WorkloadTraits traits = workload->traits();
      if (suits_memory(traits, step, schedule_)) return {std::move(workload), traits.scratch_bytes};
    }
  } catch (...) {
    rethrow_as_error(schedule_.place_of(step));
  }
  throw MustBeFixed{};
}

const Graph& MovingSteps::graph_at(FormulaValues values) {
  Graph& graph = graph_ ? *graph_ : graph_.emplace(schedule_.graph());
  for (Value& value : graph.values) {
    if (value.moving) value.info.shape = value.moving->at(values);
  }
  for (const auto& [node, op] : schedule_.moving_operators) {
    graph.node(node).op = op.at(values);
  }
  return graph;
}

}  // namespace ulna
