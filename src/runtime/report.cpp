#include "runtime/report.hpp"

#include <numeric>

#include <ulna/backend/planner.hpp>

#include "base/enum_names.hpp"
#include "base/text.hpp"
#include "ops/op.hpp"

namespace ulna {
namespace {

std::string op_of(const Step& step, const Graph& graph) {
  return step.is_transfer() ? step.traits.kernel : graph.nodes[step.node].op.title();
}

std::string kernel_of(const Step& step) {
  return step.runs() ? step.traits.kernel : std::string(name_of(step.kind));
}

class Reporter {
 public:
  explicit Reporter(const Schedule& schedule)
      : schedule_(schedule), graph_(schedule.graph()), indices_(schedule.tensors.size(), none) {}

  PlanReport report(const WorkingMemory& memory) && {
    report_.inputs = list(schedule_.inputs);
    for (const Step& step : schedule_.steps) add_step(step);
    report_.outputs = list(schedule_.outputs);
    for (const auto& [tensor, from, to, transfer] : schedule_.edges) {
      report_.edges.push_back({indices_[tensor], id_of(from), id_of(to), transfer});
    }
    add_blocks(memory);
    return std::move(report_);
  }

 private:
  std::string id_of(int backend) const { return std::string(schedule_.runtime.id_of(backend)); }

  /// Leaves out constants, and adds the rest to the report when it first meets them.
  std::vector<int> list(std::span<const int> tensors) {
    std::vector<int> indices;
    for (const int index : tensors) {
      if (index == none) continue;
      const PlannedTensor& tensor = schedule_.tensors[index];
      if (tensor.home == Home::constant) continue;
      if (indices_[index] == none) {
        indices_[index] = static_cast<int>(report_.tensors.size());
        report_.tensors.push_back({name_of(graph_, ValueId{tensor.value}), *tensor.info});
      }
      indices.push_back(indices_[index]);
    }
    return indices;
  }

  void add_step(const Step& step) {
    PlanReport::Step shown{.op = op_of(step, graph_),
                           .backend = id_of(step.backend),
                           .kernel = kernel_of(step),
                           .inputs = list(schedule_.inputs_of(step)),
                           .outputs = list(schedule_.outputs_of(step))};
    if (!step.is_transfer()) {
      shown.sources = sources_of(graph_, graph_.nodes[step.node]);
      for (const auto& [backend, reason] : schedule_.partition.assignments[step.node].refusals) {
        shown.refusals.push_back({id_of(backend), reason});
      }
      shown.multiply_adds = multiply_adds(schedule_.graph(), schedule_.graph().nodes[step.node]);
    }
    report_.steps.push_back(std::move(shown));
  }

  /// Each group's buffers are shown as if they lay end to end.
  void add_blocks(const WorkingMemory& working) {
    PlanReport::Memory& memory = report_.memory;
    std::vector<Lifetime> lifetimes;
    for (const auto& group : working.groups()) {
      const MemoryPlan& plan = group->plan();
      std::vector<size_t> starts(plan.buffers.size());
      std::exclusive_scan(plan.buffers.begin(), plan.buffers.end(), starts.begin(), size_t{0});
      for (size_t i = 0; i < group->tensors.size(); ++i) {
        const auto [bytes, first, last] = lifetimes.emplace_back(group->lifetimes()[i]);
        if (bytes == 0) continue;
        const int value = schedule_.tensors[group->tensors[i]].value;
        const auto [buffer, offset] = plan.placements[i];
        memory.blocks.push_back(
            {value == none ? text("scratch of step {}", first) : name_of(graph_, ValueId{value}),
             group->manager().name, starts[buffer] + offset, bytes, first, last});
        memory.unshared_bytes += bytes;
      }
    }
    memory.arena_bytes = working.arena_bytes();
    memory.lower_bound_bytes = peak_live_bytes(lifetimes);
  }

  const Schedule& schedule_;
  const Graph& graph_;
  /// From the schedule's tensors to the report's.
  std::vector<int> indices_;
  PlanReport report_;
};

}  // namespace

PlanReport make_report(const Schedule& schedule, const WorkingMemory& memory) {
  return Reporter(schedule).report(memory);
}

ProfileEvent describe_event(int index, const Schedule& schedule, const Graph& graph) {
  const Step& step = schedule.steps[index];
  ProfileEvent event{
      .kind = step.is_transfer() ? ProfileEvent::Kind::copy : ProfileEvent::Kind::step,
      .name = op_of(step, graph),
      .backend = std::string(schedule.runtime.id_of(step.backend)),
      .kernel = kernel_of(step)};
  for (const int output : schedule.outputs_of(step))
    event.bytes += graph.info(ValueId{schedule.tensors[output].value}).bytes();
  if (step.output_count > 0) {
    const PlannedTensor& first = schedule.tensors[schedule.outputs_of(step)[0]];
    event.shape = graph.shape(ValueId{first.value});
    event.tensor = name_of(graph, ValueId{first.value});
  }
  if (step.is_transfer()) {
    event.bytes *= 2;
    return event;
  }
  const Node& node = graph.nodes[step.node];
  for (const ValueId input : node.inputs) {
    event.bytes += graph.info(input).bytes();
    if (!graph.is_constant(input)) event.inputs.push_back(graph.info(input));
  }
  event.origin = origin_of(graph, node);
  event.sources = sources_of(graph, node);
  event.multiply_adds = multiply_adds(graph, graph.nodes[step.node]);
  return event;
}

std::string to_string(PlanReport::Transfer transfer) {
  return std::string(name_of(transfer));
}

std::string to_string(ProfileEvent::Kind kind) {
  return std::string(name_of(kind));
}

}  // namespace ulna
