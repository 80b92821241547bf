#include "program/whole_graph.hpp"

#include <algorithm>

#include <ulna/backend/elements.hpp>

#include "base/fail.hpp"
#include "base/ports.hpp"

namespace ulna {
namespace {

class Joiner {
 public:
  Joiner(const Context& context, const Traceable& code, std::span<const Shape> shapes, bool exact)
      : code_(code), environment_(code.program.slots.size()) {
    const Program& program = code.program;
    for (const Slot slot : code.flow.preset()) {
      environment_.bind(slot, Binding(program.initial(slot)));
    }
    for (const Slot slot : code.flow.variables()) {
      environment_.bind(slot, Binding(Value{program.initial(slot).info}));
    }
    for (size_t i = 0; i < shapes.size(); ++i) {
      environment_.bind(program.inputs[i], Binding(Value{program.input_info(i, shapes[i])}));
    }
    Freedom freedom{.wants_one_graph = true};
    trace_ = trace(context, code, 0, environment_, exact, freedom);
    for (size_t i = 0; i < trace_.stage.inputs.size(); ++i) {
      entered_[trace_.stage.inputs[i]] = trace_.graph.inputs[i];
    }
    const Stage& stage = trace_.stage;
    for (const auto& [slot, output] : stage.results) written_[slot] = trace_.graph.outputs[output];
    for (const auto& [slot, value] : stage.constants) written_[slot] = add(value);
    if (!is_one_stage()) return;
    for (const auto& [slot, from] : stage.forwards) written_[slot] = initial(from);
  }

  bool is_one_stage() const {
    const Stage& stage = trace_.stage;
    return stage.next == code_.program.instructions.size() && stage.trims.empty() &&
           stage.appends.empty();
  }

  std::vector<TensorInfo> outputs() && {
    std::vector<TensorInfo> infos;
    for (const Slot slot : code_.program.outputs) {
      const ValueId id = final(slot);
      const DataType declared = code_.program.output_specs[infos.size()].info.type;
      infos.push_back(trace_.graph.info(id));
      if (!is_core_type(declared)) infos.back().type = declared;
    }
    return infos;
  }

  Graph join() && {
    check_supported(
        is_one_stage(),
        "the model has a loop, or a branch or shape that depends on its inputs' values, "
        "so it isn't one graph of fixed shapes; keep its own file");
    const Program& program = code_.program;
    ValueIds inputs(program.inputs.size());
    ValueIds outputs(program.outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = initial(program.inputs[i]);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = final(program.outputs[i]);
    for (const Slot slot : code_.flow.variables()) {
      inputs.push_back(initial(slot));
      outputs.push_back(final(slot));
      const Graph& graph = trace_.graph;
      check_supported(graph.info(inputs.back()) == graph.info(outputs.back()),
                      "the model's state changes from {} to {} in a run; keep its own file",
                      graph.info(inputs.back()), graph.info(outputs.back()));
    }
    trace_.graph.inputs = std::move(inputs);
    trace_.graph.outputs = std::move(outputs);
    return std::move(trace_.graph);
  }

 private:
  ValueId add(Value value) {
    trace_.graph.values.push_back(std::move(value));
    return static_cast<ValueId>(trace_.graph.values.size() - 1);
  }

  /// What a slot holds when a run starts. The graph lacks those that no node reads.
  ValueId initial(Slot slot) {
    const auto [entry, is_new] = entered_.try_emplace(slot);
    if (!is_new) return entry->second;
    const Binding* bound = environment_.find(slot);
    const bool is_given = bound != nullptr && bound->constant() == nullptr;
    return entry->second = add(is_given ? Value{bound->info(), {}, static_cast<int32_t>(slot)}
                                        : code_.program.initial(slot));
  }

  ValueId final(Slot slot) {
    const auto found = written_.find(slot);
    return found != written_.end() ? found->second : initial(slot);
  }

  const Traceable& code_;
  Environment environment_;
  Trace trace_;
  std::map<Slot, ValueId> entered_;
  std::map<Slot, ValueId> written_;
};

}  // namespace

std::optional<std::vector<TensorInfo>> whole_outputs(const Context& context, const Traceable& code,
                                                     std::span<const Shape> shapes) {
  for (const auto* specs : {&code.program.input_specs, &code.program.output_specs}) {
    if (std::ranges::any_of(*specs, is_held_as_sequence)) return std::nullopt;
  }
  Joiner joiner(context, code, shapes, false);
  if (!joiner.is_one_stage()) return std::nullopt;
  return std::move(joiner).outputs();
}

Graph whole_graph(const Context& context, const Traceable& code, std::span<const Shape> shapes,
                  bool exact) {
  require_plain_ports(code.program.input_specs, code.program.output_specs, "a saved graph",
                      "keep the model's own file");
  check_supported(code.program.strings == nullptr,
                  "the model works with strings, which a graph can't hold; keep its own file");
  return Joiner(context, code, shapes, exact).join();
}

}  // namespace ulna
