#include "base/fail.hpp"
#include "formats/saved/saved.hpp"
#include "ops/op.hpp"

// Each value of the graph becomes the slot with the same number.

namespace ulna::saved {
namespace {

std::vector<Slot> slots_of(std::span<const ValueId> ids) {
  std::vector<Slot> slots;
  slots.reserve(ids.size());
  for (const ValueId id : ids) slots.push_back(static_cast<Slot>(id));
  return slots;
}

void lower(const SavedModel& model, const Node& node, TracedNode& lowering) {
  check_supported(model.serves_exact || !lowering.exact(),
                  "exact results need other nodes than this file has; use the original, or save it "
                  "with `exact`");
  Builder& builder = lowering.builder();
  ValueIds inputs(node.inputs.size());
  for (int i = 0; i < lowering.input_count(); ++i) inputs[i] = lowering.input(i);
  builder.set_sources(node.sources);
  const ValueIds results =
      builder.add_all(node.op, std::move(inputs), Encoding::of(model.graph.info(node.outputs[0])));
  check_model(results.size() == node.outputs.size(), "it gives {} results, not {}", results.size(),
              node.outputs.size());
  for (int i = 0; i < lowering.output_count(); ++i) {
    const TensorInfo& stated = model.graph.info(node.outputs[i]);
    check_model(builder.info(results[i]) == stated, "it gives {}, not {}", builder.info(results[i]),
                stated);
    lowering.set_output(i, results[i]);
  }
}

std::vector<TensorSpec> completed(std::vector<TensorSpec> specs, const ValueIds& ids,
                                  const Graph& graph) {
  for (size_t i = 0; i < specs.size(); ++i) {
    specs[i].info = graph.info(ids[i]);
    specs[i].default_shape = specs[i].info.shape;
    specs[i].has_rank = true;
  }
  return specs;
}

void add_state(const SavedModel& model, Program& program) {
  const Graph& graph = model.graph;
  const instruction::Move update{slots_of(std::span(graph.outputs).subspan(model.outputs.size())),
                                 slots_of(std::span(graph.inputs).subspan(model.inputs.size()))};
  for (size_t i = 0; i < update.to.size(); ++i) {
    Program::SlotState& slot = program.slots[static_cast<size_t>(update.to[i])];
    slot.initial.constant = model.state[i];
    slot.variable = true;
    slot.identity = Key::unique();
  }
  // An output may be a variable's old value, so each is copied first.
  instruction::Move keep{program.outputs, {}};
  for (Slot& output : program.outputs) keep.to.push_back(output = program.add_slot(""));
  program.instructions.emplace_back(std::move(keep));
  program.instructions.emplace_back(update);
}

}  // namespace

Program program_of(SavedModel saved) {
  const auto model = std::make_shared<const SavedModel>(std::move(saved));
  const Graph& graph = model->graph;
  Program program;
  program.format = "Ulna";
  program.names.nodes = graph.names->nodes;
  for (const Value& value : graph.values) {
    const Slot slot = program.add_slot(value.source < 0 ? "" : graph.names->tensors[value.source]);
    program.slots.back().initial = {value.info, value.constant, static_cast<int32_t>(slot)};
  }
  for (const Node& node : graph.nodes) {
    ++program.operators[node.op.title()];
    program.instructions.emplace_back(instruction::Compute{
        [model, &node](TracedNode& lowering) { lower(*model, node, lowering); },
        slots_of(node.inputs), slots_of(node.outputs),
        node.sources.empty() ? -1 : node.sources.front()});
  }
  program.input_specs = completed(model->inputs, graph.inputs, graph);
  program.output_specs = completed(model->outputs, graph.outputs, graph);
  program.inputs = slots_of(std::span(graph.inputs).first(model->inputs.size()));
  program.outputs = slots_of(std::span(graph.outputs).first(model->outputs.size()));
  program.read_metadata = [model](MetadataPart) { return model->metadata; };
  if (!model->state.empty()) add_state(*model, program);
  return program;
}

}  // namespace ulna::saved
