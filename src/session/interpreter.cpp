#include "session/interpreter.hpp"

#include <algorithm>

#include "base/enum_names.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "memory/string_table.hpp"
#include "program/sequences.hpp"
#include "session/arguments.hpp"
#include "session/carriers.hpp"

namespace ulna {
namespace {

KnownList list_at(const ExtentList& elements, FormulaValues values) {
  KnownList list;
  for (const Extent element : elements) {
    if (element.moves()) list.moving |= 1U << list.numbers.size();
    list.numbers.push_back(element.at(values));
  }
  return list;
}

}  // namespace

Interpreter::Interpreter(const Traceable& code, StageCache& stages)
    : code_(code), stages_(stages), environment_(code.program.slots.size()) {}

std::vector<Tensor> Interpreter::interpret(const Context& context, const RunRequest& request,
                                           Variables& variables, Planning planning) {
  if (code_.program.strings && context.strings() == nullptr) {
    StringTable strings(code_.program.strings.get());
    return interpret(context.with_strings(&strings), request, variables, planning);
  }
  planning_ = planning;
  pool_.begin_run(context);
  step_numbers_.clear();
  bind_initial_values(variables);
  bind_inputs(context, request);
  for (size_t place = 0; place < code_.program.instructions.size();) {
    context.check_cancelled();
    place = advance(context, place, request, variables);
  }
  std::vector<Tensor> outputs = deliver_outputs(context, request);
  variables.commit(context, environment_);
  environment_.clear();
  return outputs;
}

std::shared_ptr<const PlannedStage> Interpreter::first_stage(const Context& context,
                                                             std::span<const Shape> shapes,
                                                             const Variables& variables) {
  bind_initial_values(variables);
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Binding described(Value{code_.program.input_info(i, shapes[i])});
    environment_.bind(code_.program.inputs[i], unless_sequence(i, described));
  }
  enter_loop(context, 0);
  return stages_.get(context, {0, environment_, Planning::exact}, values_);
}

void Interpreter::bind_initial_values(const Variables& variables) {
  variables.bind(environment_);
  for (const Slot slot : code_.flow.preset()) {
    environment_.bind(slot, Binding(code_.program.initial(slot)));
  }
}

void Interpreter::bind_inputs(const Context& context, const RunRequest& request) {
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const Tensor& given = request.inputs[i];
    const TensorSpec& spec = code_.program.input_specs[i];
    if (is_held_as_sequence(spec)) {
      const Datum& datum = request.any_inputs.empty() ? Datum(given) : request.any_inputs[i];
      environment_.bind(code_.program.inputs[i], to_sequence(context, spec, datum));
    } else if (is_core_type(given.type())) {
      bind_input(i, Binding(Tensor::borrow(with_shape(spec.info, given.shape()), given.bytes())));
    } else {
      bind_input(i, Binding(to_carrier(context, given)));
    }
  }
  for (const Slot slot : code_.program.outputs) detach(context, slot, request.outputs);
  for (const Slot slot : code_.flow.variables()) detach(context, slot, request.outputs);
}

void Interpreter::bind_input(size_t index, Binding input) {
  const TensorSpec& spec = code_.program.input_specs[index];
  const Axes free =
      planning_ == Planning::moving ? free_axes_of(spec, input.info().shape.rank()) : Axes();
  environment_.bind(code_.program.inputs[index], std::move(input).with_free_axes(free));
}

Binding Interpreter::unless_sequence(size_t index, Binding input) const {
  if (is_held_as_sequence(code_.program.input_specs[index])) return Binding(Sequence());
  return input;
}

// A plan guards its own inputs. This is for one that is passed on, to be read after the last plan.
void Interpreter::detach(const Context& context, Slot slot, std::span<const Tensor> buffers) {
  const Binding* binding = buffers.empty() ? nullptr : environment_.find(slot);
  const Tensor* tensor = binding != nullptr ? binding->tensor() : nullptr;
  const auto overwrites = [&](const Tensor& buffer) { return overlap(buffer, *tensor); };
  if (tensor == nullptr || std::ranges::none_of(buffers, overwrites)) return;
  Binding copy = Binding::allocate(context, pool_, tensor->info());
  std::copy_n(tensor->bytes().data(), tensor->bytes().size(),
              copy.tensor()->mutable_bytes().data());
  environment_.bind(slot, std::move(copy));
}

size_t Interpreter::advance(const Context& context, size_t place, const RunRequest& request,
                            Variables& variables) {
  enter_loop(context, place);
  const Instruction& next = code_.program.instructions[place];
  if (sequence_reader_at(place) != nullptr) {
    step_numbers_.number(request.profiler, place, nullptr,
                         [&] { read_sequence(context, place, request); });
    return place + 1;
  }
  if (const auto* watch = std::get_if<instruction::Watch>(&next)) {
    const Slot slot = watch->slot;
    Tensor tensor = read(slot).elements(context);
    if (const std::optional<DataType> type = code_.program.slots[index_of(slot)].carried)
      tensor = from_carrier(context, tensor, *type);
    if (code_.program.defers_dequantization && tensor.info().quantization)
      tensor = Tensor(tensor.shape(), tensor.to_floats());
    request.watcher(context, watch->name, tensor);
    if (!code_.flow.is_live(slot, place + 1)) environment_.release(slot);
    return place + 1;
  }
  try {
    return run_stage(context, {place, environment_, planning_, request.profiler}, request,
                     variables);
  } catch (const MustBeFixed&) {
    plan_inputs_.clear();
    plan_outputs_.clear();
    results_.clear();
  }
  return run_stage(context, {place, environment_, Planning::exact, request.profiler}, request,
                   variables);
}

size_t Interpreter::run_stage(const Context& context, const StageCache::Wanted& wanted,
                              const RunRequest& request, Variables& variables) {
  const std::shared_ptr<const PlannedStage> planned = stages_.get(context, wanted, values_);
  for (const Stage::Forward& forward : planned->stage.forwards)
    detach(context, forward.from, request.outputs);
  for (const Stage::Appended& append : planned->stage.appends) {
    if (const auto* item = std::get_if<Slot>(&append.item)) detach(context, *item, request.outputs);
  }
  step_numbers_.number(request.profiler, wanted.place, planned, [&] {
    if (planned->plan) execute_plan(context, *planned, request, variables);
    update_slots(context, planned->stage, request);
  });
  if (planned->stage.next == wanted.place && request.profiler == nullptr && !request.before_plan)
    steady_loop_.run(context, {*planned, values_, results_}, environment_, pool_);
  results_.clear();
  return planned->stage.next;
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

const instruction::OnSequence* Interpreter::sequence_reader_at(size_t place) const {
  const auto* node = std::get_if<instruction::OnSequence>(&code_.program.instructions[place]);
  return node != nullptr && node->op.reads_sequence() && code_.flow.is_needed_at(place) ? node
                                                                                        : nullptr;
}

void Interpreter::read_sequence(const Context& context, size_t place, const RunRequest& request) {
  const instruction::OnSequence& node = *sequence_reader_at(place);
  operands_.clear();
  for (const Slot slot : node.inputs) operands_.push_back(read(context, slot, request));
  // A sequence that nothing else holds is changed in place.
  for (const Slot slot : node.inputs) {
    if (!code_.flow.is_live(slot, place + 1)) environment_.release(slot);
  }
  do_step(name_of(node.op.kind), node.source, request.profiler, [&]() -> const Binding& {
    environment_.bind(node.output, apply(context, pool_, node.op, operands_));
    return environment_[node.output];
  });
  operands_.clear();
}

void Interpreter::do_step(std::string_view name, int32_t source, Profiler* profiler,
                          FunctionRef<const Binding&()> work) const try {
  const double start = profiler != nullptr ? profiler->now() : 0;
  const Binding& result = work();
  if (profiler == nullptr) return;
  const double end = profiler->now();
  ProfileEvent event{.name = std::string(name),
                     .step = profiler->step(),
                     .start = start,
                     .duration = end - start,
                     .backend = "interpreter",
                     .origin = code_.describe_node(source)};
  if (result.tensor() != nullptr) event.shape = result.info().shape;
  if (source >= 0) event.sources.push_back(code_.names->nodes[source]);
  profiler->add(std::move(event));
  profiler->set_step(profiler->step() + 1);
} catch (const Error& error) {
  rethrow_at(code_.describe_node(source), error);
}

void Interpreter::execute_plan(const Context& context, const PlannedStage& planned,
                               const RunRequest& request, Variables& variables) {
  for (const Slot slot : planned.stage.inputs) {
    plan_inputs_.push_back(environment_[slot].elements(context));
  }
  for (const PlannedStage::Output& output : planned.outputs) {
    results_.push_back(
        destination(context, output, request, variables).with_free_axes(output.free_axes()));
    plan_outputs_.push_back(results_.back().elements(context));
  }
  if (request.before_plan) request.before_plan(planned, plan_inputs_);
  planned.plan->execute(context, plan_inputs_, plan_outputs_, request.profiler, values_);
  plan_inputs_.clear();
  plan_outputs_.clear();
}

Binding Interpreter::destination(const Context& context, const PlannedStage::Output& output,
                                 const RunRequest& request, Variables& variables) {
  const TensorInfo info = output.info_at(values_);
  if (output.model_output && !request.outputs.empty()) {
    const Tensor& buffer = request.outputs[*output.model_output];
    check_output_buffer(code_.program.output_specs[*output.model_output], buffer, info);
    return Binding(Tensor::borrow(info, buffer.mutable_bytes()));
  }
  if (output.variable) return Binding(variables.next_buffer(context, *output.variable, info));
  // The caller will keep it.
  if (output.model_output) return {info, Storage(context, info.bytes())};
  return Binding::allocate(context, pool_, info);
}

void Interpreter::update_slots(const Context& context, const Stage& stage,
                               const RunRequest& request) {
  for (const Stage::Forward& forward : stage.forwards)
    handed_on_.push_back(environment_[forward.from]);
  collect_items(context, stage, request);
  auto next = handed_on_.begin();
  for (const Stage::Forward& forward : stage.forwards)
    environment_.bind(forward.slot, std::move(*next++));
  for (const Stage::Sequenced& sequence : stage.sequences)
    environment_.bind(sequence.slot, std::move(*next++));

  for (const auto& [slot, output] : stage.results) environment_.bind(slot, results_[output]);
  for (const Stage::Trim& trim : stage.trims) {
    const int64_t count = results_[trim.count].tensor()->values<int64_t>().front();
    environment_.bind(trim.slot, results_[trim.output].trimmed(context, pool_, trim.axis, count));
  }
  for (const auto& [slot, value] : stage.constants) environment_.bind(slot, Binding(value));
  for (const Stage::Listed& listed : stage.lists) environment_.bind(listed.slot, evaluate(listed));
  for (const Slot slot : stage.released) environment_.release(slot);
  handed_on_.clear();
}

void Interpreter::collect_items(const Context& context, const Stage& stage,
                                const RunRequest& request) {
  for (const Stage::Sequenced& sequence : stage.sequences) {
    for (const Stage::Operand& operand : sequence.operands)
      operands_.push_back(read(context, operand, request));
    do_step(name_of(sequence.op.kind), sequence.source, request.profiler, [&]() -> const Binding& {
      return handed_on_.emplace_back(apply(context, pool_, sequence.op, operands_));
    });
    operands_.clear();
  }
  for (const Stage::Appended& append : stage.appends) {
    do_step("append", append.source, request.profiler, [&]() -> const Binding& {
      const Binding item = read(context, append.item, request);
      Binding& list = environment_.change(append.list);
      list.append(context, pool_, item);
      return list;
    });
  }
}

Binding Interpreter::read(const Context& context, const Stage::Operand& operand,
                          const RunRequest& request) {
  if (const auto* output = std::get_if<int>(&operand)) return results_[*output];
  if (const auto* constant = std::get_if<Value>(&operand)) return Binding(*constant);
  detach(context, std::get<Slot>(operand), request.outputs);
  return read(std::get<Slot>(operand));
}

const Binding& Interpreter::evaluate(const Stage::Listed& listed) {
  Binding& latest = lists_[listed.slot];
  const KnownList* list = latest.list();
  bool is_same = list != nullptr && latest.info() == listed.info;
  for (size_t i = 0; is_same && i < listed.elements.size(); ++i) {
    const Extent element = listed.elements[i];
    is_same = list->numbers[i] == element.at(values_) &&
              ((list->moving >> i & 1) != 0) == element.moves();
  }
  if (!is_same) latest = Binding::of_list(listed.info, list_at(listed.elements, values_));
  return latest;
}

std::vector<Tensor> Interpreter::deliver_outputs(const Context& context,
                                                 const RunRequest& request) const {
  const Program& program = code_.program;
  const auto deliver = [&](size_t index) -> Datum {
    const TensorSpec& spec = program.output_specs[index];
    Binding held = read(program.outputs[index]);
    if (is_held_as_sequence(spec)) return from_sequence(context, spec, std::move(held).sequence());
    return from_carrier(context, as_declared(held.take(context), spec), spec.info.type);
  };
  for (size_t i = 0; i < request.any_outputs.size(); ++i) request.any_outputs[i] = deliver(i);

  const std::span<const Tensor> buffers = request.outputs;
  const bool returns = buffers.empty() && request.any_outputs.empty();
  std::vector<Tensor> outputs(returns ? program.outputs.size() : 0);
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = as_tensor(program.output_specs[i], deliver(i));
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Tensor result = read(program.outputs[i]).elements(context);
    check_output_buffer(program.output_specs[i], buffers[i], result.info());
    std::byte* buffer = buffers[i].mutable_bytes().data();
    const std::span<const std::byte> bytes = result.bytes();
    if (bytes.data() != buffer) std::copy(bytes.begin(), bytes.end(), buffer);
  }
  return outputs;
}

Binding Interpreter::read(Slot slot) const {
  if (code_.flow.is_fixed(slot)) return Binding(code_.program.initial(slot));
  return environment_[slot];
}

}  // namespace ulna
