#include "runtime/report.hpp"

#include <ulna/backend/planner.hpp>

#include "base/text.hpp"
#include "ops/op.hpp"

namespace ulna {
namespace {

std::string op_of(const Step& step, const Graph& graph) {
  return step.is_transfer() ? step.traits.kernel : graph.nodes[step.node].op.title();
}

std::string kernel_of(const Step& step) {
  if (step.kind == Step::Kind::alias) return "alias";
  if (step.kind == Step::Kind::empty) return "empty";
  return step.traits.kernel;
}

class Reporter {
 public:
  Reporter(const Runtime& runtime, const Partition& partition, const Schedule& schedule)
      : runtime_(runtime),
        partition_(partition),
        graph_(partition.graph),
        schedule_(schedule),
        indices_(schedule.tensors.size(), none) {}

  PlanReport run(Execution& execution) && {
    report_.inputs = list(schedule_.inputs);
    for (const Step& step : schedule_.steps) add_step(step);
    report_.outputs = list(schedule_.outputs);
    for (const auto& [tensor, from, to, transfer] : schedule_.crossings) {
      report_.edges.push_back({indices_[tensor], std::string(runtime_.id_of(from)),
                               std::string(runtime_.id_of(to)), transfer});
    }
    add_memory(execution);
    return std::move(report_);
  }

 private:
  std::string name_of(const PlannedTensor& tensor) const {
    if (tensor.value == none) return text("scratch of step {}", tensor.first);
    return ulna::name_of(graph_, static_cast<ValueId>(tensor.value));
  }

  /// Leaves out constants, and adds the rest to the report when it first meets them.
  std::vector<int> list(std::span<const int> tensors) {
    std::vector<int> indices;
    for (const int index : tensors) {
      if (index == none) continue;
      const PlannedTensor& tensor = schedule_.tensors[index];
      if (tensor.home == PlannedTensor::Home::constant) continue;
      if (indices_[index] == none) {
        indices_[index] = static_cast<int>(report_.tensors.size());
        report_.tensors.push_back({name_of(tensor), *tensor.info});
      }
      indices.push_back(indices_[index]);
    }
    return indices;
  }

  void add_step(const Step& step) {
    PlanReport::Step shown{.op = op_of(step, graph_),
                           .backend = std::string(runtime_.id_of(step.backend)),
                           .kernel = kernel_of(step),
                           .inputs = list(schedule_.inputs_of(step)),
                           .outputs = list(schedule_.outputs_of(step))};
    if (!step.is_transfer()) {
      shown.sources = sources_of(graph_, graph_.nodes[step.node]);
      for (const auto& [backend, reason] : partition_.assignments[step.node].refusals) {
        shown.refusals.push_back({std::string(runtime_.id_of(backend)), reason});
      }
      shown.multiply_adds = partition_.multiply_adds(step.node);
    }
    report_.steps.push_back(std::move(shown));
  }

  void add_memory(Execution& execution) {
    PlanReport::Memory& memory = report_.memory;
    std::vector<Lifetime> lifetimes;
    for (const Execution::Block& block : execution.blocks()) {
      const PlannedTensor& tensor = schedule_.tensors[block.tensor];
      memory.blocks.push_back({name_of(tensor), runtime_.memories()[block.memory].name,
                               block.offset, block.bytes, tensor.first, tensor.last});
      memory.unshared_bytes += block.bytes;
      lifetimes.push_back({block.bytes, tensor.first, tensor.last});
    }
    memory.arena_bytes = execution.arena_bytes();
    memory.lower_bound_bytes = peak_live_bytes(lifetimes);
  }

  const Runtime& runtime_;
  const Partition& partition_;
  const Graph& graph_;
  const Schedule& schedule_;
  /// From the schedule's tensors to the report's.
  std::vector<int> indices_;
  PlanReport report_;
};

}  // namespace

PlanReport make_report(const Runtime& runtime, const Partition& partition, const Schedule& schedule,
                       Execution& execution) {
  return Reporter(runtime, partition, schedule).run(execution);
}

ProfileEvent describe_event(int index, const Runtime& runtime, const Partition& partition,
                            const Schedule& schedule) {
  const Step& step = schedule.steps[index];
  ProfileEvent event{
      .kind = step.is_transfer() ? ProfileEvent::Kind::copy : ProfileEvent::Kind::step,
      .name = op_of(step, partition.graph),
      .backend = std::string(runtime.id_of(step.backend)),
      .kernel = kernel_of(step)};
  const Graph& graph = partition.graph;
  for (const int output : schedule.outputs_of(step))
    event.bytes += schedule.tensors[output].info->bytes();
  if (step.output_count > 0) {
    const PlannedTensor& first = schedule.tensors[schedule.outputs_of(step)[0]];
    event.shape = first.info->shape;
    event.tensor = name_of(graph, static_cast<ValueId>(first.value));
  }
  if (step.is_transfer()) {
    event.bytes *= 2;
    return event;
  }
  const Node& node = graph.nodes[step.node];
  for (const ValueId input : node.inputs) event.bytes += graph.info(input).bytes();
  event.origin = origin_of(graph, node);
  event.sources = sources_of(graph, node);
  event.multiply_adds = partition.multiply_adds(step.node);
  return event;
}

std::string to_string(PlanReport::Transfer transfer) {
  switch (transfer) {
    case PlanReport::Transfer::direct: return "direct";
    case PlanReport::Transfer::export_import: return "export_import";
    case PlanReport::Transfer::copy: break;
  }
  return "copy";
}

std::string to_string(ProfileEvent::Kind kind) {
  switch (kind) {
    case ProfileEvent::Kind::step: return "step";
    case ProfileEvent::Kind::copy: return "copy";
    case ProfileEvent::Kind::buffer_sync: return "buffer_sync";
    case ProfileEvent::Kind::backend: break;
  }
  return "backend";
}

}  // namespace ulna
