#include "session/interpreter.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "session/arguments.hpp"
#include "session/call.hpp"

namespace ulna {
namespace {

/// `tensor` under the quantisation that the model declares, if it declares one.
Tensor as_declared(const Tensor& tensor, const TensorSpec& spec) {
  const TensorInfo info{tensor.type(), tensor.shape(), spec.info.quantization};
  if (!info.quantization || info == tensor.info() || !quantization_fits(info)) return tensor;
  return Tensor::borrow(info, tensor.mutable_bytes(), std::make_shared<Tensor>(tensor));
}

}  // namespace

Interpreter::Interpreter(const Traceable& code, StageCache& stages)
    : code_(code), stages_(stages), environment_(code.program.slots.size()) {}

std::vector<Tensor> Interpreter::interpret(const Context& context, std::span<const Tensor> inputs,
                                           Variables& variables, const Observers& observers) {
  follow_program(context, inputs, {{}, variables, observers});
  const Program& program = code_.program;
  std::vector<Tensor> outputs(program.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = as_declared(read(program.outputs[i]).take(context), program.output_specs[i]);
  }
  variables.commit(context, environment_);
  return outputs;
}

void Interpreter::interpret_into(const Context& context, std::span<const Tensor> inputs,
                                 std::span<const Tensor> outputs, Variables& variables) {
  follow_program(context, inputs, {outputs, variables});
  const Program& program = code_.program;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor result = read(program.outputs[i]).elements(context);
    check_output_buffer(program.output_specs[i], outputs[i], result.info());
    std::byte* buffer = outputs[i].mutable_bytes().data();
    if (result.bytes().data() != buffer) std::ranges::copy(result.bytes(), buffer);
  }
  variables.commit(context, environment_);
}

std::shared_ptr<const PlannedStage> Interpreter::first_stage(const Context& context,
                                                             std::span<const Shape> shapes,
                                                             const Variables& variables) {
  bind_initial_values(variables);
  for (size_t i = 0; i < shapes.size(); ++i) {
    environment_.bind(code_.program.inputs[i], Binding(Value{input_info(i, shapes[i])}));
  }
  enter_loop(context, 0);
  return stages_.get(context, 0, environment_);
}

void Interpreter::clear() {
  environment_.clear();
  plan_inputs_.clear();
  plan_outputs_.clear();
  results_.clear();
  forwarded_.clear();
}

TensorInfo Interpreter::input_info(size_t index, const Shape& shape) const {
  return with_shape(code_.program.input_specs[index].info, shape);
}

void Interpreter::bind_initial_values(const Variables& variables) {
  variables.bind(environment_);
  for (const Slot slot : code_.flow.preset()) {
    environment_.bind(slot, Binding(code_.program.slots[index_of(slot)].initial));
  }
}

void Interpreter::follow_program(const Context& context, std::span<const Tensor> inputs,
                                 const Request& request) {
  bind_initial_values(request.variables);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor input = Tensor::borrow(input_info(i, inputs[i].shape()), inputs[i].bytes());
    // An input may be passed on to an output or a variable after the last plan has run.
    const auto overwrites = [&](const Tensor& output) { return overlap(output, input); };
    if (std::ranges::any_of(request.outputs, overwrites)) input = copy_of(context, input);
    environment_.bind(code_.program.inputs[i], Binding(std::move(input)));
  }

  const std::vector<Instruction>& instructions = code_.program.instructions;
  for (size_t place = 0; place < instructions.size();) {
    context.check_cancelled();
    enter_loop(context, place);
    if (const auto* instruction = std::get_if<instruction::Append>(&instructions[place])) {
      if (code_.flow.is_needed(instruction->list)) append(context, *instruction);
      ++place;
      continue;
    }
    if (const auto* watch = std::get_if<instruction::Watch>(&instructions[place])) {
      (*request.observers.watcher)(code_.names->tensors[index_of(watch->slot)],
                                   read(watch->slot).elements(context));
      if (!code_.flow.is_live(watch->slot, ++place) && environment_.find(watch->slot) != nullptr)
        environment_.release(watch->slot);
      continue;
    }
    const std::shared_ptr<const PlannedStage> planned = stages_.get(context, place, environment_);
    if (planned->plan) run_plan(context, *planned, request);
    update_slots(context, planned->stage);
    place = planned->stage.next;
  }
}

// A counter that stayed constant would have the body planned again for each of its values.
void Interpreter::enter_loop(const Context& context, size_t place) {
  const std::vector<Slot>* carried = code_.flow.carried_by_loop(place);
  if (carried == nullptr) return;
  for (const Slot slot : *carried) {
    if (const Value* constant = environment_[slot].constant()) {
      environment_.bind(slot, Binding(constant->tensor(context)));
    }
  }
}

void Interpreter::append(const Context& context, const instruction::Append& append) {
  try {
    Binding list = read(append.list);
    list.append(context, read(append.item).elements(context));
    environment_.bind(append.list, std::move(list));
  } catch (const Error& error) {
    rethrow_at(code_.describe_node(append.source), error);
  }
}

void Interpreter::run_plan(const Context& context, const PlannedStage& planned,
                           const Request& request) {
  for (const Slot slot : planned.stage.inputs) {
    plan_inputs_.push_back(environment_[slot].elements(context));
  }
  for (const PlannedStage::Output& output : planned.outputs) {
    results_.push_back(destination(context, output, request));
    plan_outputs_.push_back(results_.back().elements(context));
  }
  if (request.observers.stage != nullptr) (*request.observers.stage)(planned, plan_inputs_);
  planned.plan->execute(context, plan_inputs_, plan_outputs_, request.observers.profiler);
  plan_inputs_.clear();
  plan_outputs_.clear();
}

Binding Interpreter::destination(const Context& context, const PlannedStage::Output& output,
                                 const Request& request) const {
  if (output.model_output && !request.outputs.empty()) {
    const Tensor& buffer = request.outputs[*output.model_output];
    check_output_buffer(code_.program.output_specs[*output.model_output], buffer, output.info);
    return Binding(Tensor::borrow(output.info, buffer.mutable_bytes()));
  }
  if (output.variable)
    return Binding(request.variables.next_buffer(context, *output.variable, output.info));
  return Binding::allocate(context, output.info);
}

void Interpreter::update_slots(const Context& context, const Stage& stage) {
  for (const Stage::Forward& forward : stage.forwards) {
    forwarded_.push_back(environment_[forward.from]);
  }
  for (size_t i = 0; i < forwarded_.size(); ++i) {
    environment_.bind(stage.forwards[i].slot, std::move(forwarded_[i]));
  }
  for (const auto& [slot, output] : stage.results) environment_.bind(slot, results_[output]);
  for (const Stage::Trim& trim : stage.trims) {
    const int64_t count = results_[trim.count].tensor()->values<int64_t>().front();
    environment_.bind(trim.slot, results_[trim.output].trimmed(context, trim.axis, count));
  }
  for (const auto& [slot, value] : stage.constants) environment_.bind(slot, Binding(value));
  for (const Slot slot : stage.released) environment_.release(slot);
  forwarded_.clear();
  results_.clear();
}

Binding Interpreter::read(Slot slot) const {
  if (code_.flow.is_fixed(slot)) return Binding(code_.program.slots[index_of(slot)].initial);
  return environment_[slot];
}

}  // namespace ulna
