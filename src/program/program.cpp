#include "program/program.hpp"

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"

namespace ulna {

SlotUses slots_of(const Instruction& step) {
  if (const auto* compute = std::get_if<instruction::Compute>(&step)) {
    return {compute->inputs, compute->outputs, Slot::none, compute->source};
  }
  if (const auto* move = std::get_if<instruction::Move>(&step)) return {move->from, move->to};
  if (const auto* append = std::get_if<instruction::Append>(&step)) {
    return {{&append->item, 1}, {&append->list, 1}, append->list, append->source};
  }
  if (const auto* node = std::get_if<instruction::OnSequence>(&step)) {
    return {node->inputs, {&node->output, 1}, Slot::none, node->source};
  }
  if (const auto* watch = std::get_if<instruction::Watch>(&step)) return {{&watch->slot, 1}};
  const auto& jump = std::get<instruction::Jump>(step);
  return {{&jump.unless, 1}, {}, Slot::none, jump.source};
}

Slot Program::add_slot(std::string name) {
  names.tensors.push_back(std::move(name));
  slots.emplace_back();
  return static_cast<Slot>(slots.size() - 1);
}

Slot Program::add_constant(std::string name, TensorInfo info, Constant constant) {
  check_model(constant.size() == info.bytes(),
              "tensor \"{}\" is {}, which takes {} bytes, but has {}", name, info, info.bytes(),
              constant.size());
  const Slot slot = add_slot(std::move(name));
  slots.back().initial = {std::move(info), std::move(constant), static_cast<int32_t>(slot)};
  return slot;
}

Slot Program::add_variable(std::string name, TensorInfo info, Constant initial,
                           const Key& identity) {
  const Slot slot = add_constant(std::move(name), std::move(info), std::move(initial));
  slots.back().variable = true;
  slots.back().identity = identity;
  return slot;
}

TensorInfo Program::input_info(size_t index, const Shape& shape) const {
  const TensorInfo& declared = input_specs[index].info;
  return {carrier_of(declared.type), shape, declared.quantization};
}

int32_t Program::add_source(SourceNode node) {
  check_supported(std::ssize(names.nodes) < limits::nodes,
                  "the model has more than the {} nodes that Ulna allows", limits::nodes);
  names.nodes.push_back(std::move(node));
  return static_cast<int32_t>(names.nodes.size() - 1);
}

Label Program::add_label() {
  labels.push_back(0);
  return static_cast<Label>(labels.size() - 1);
}

void Program::place(Label label) {
  labels[static_cast<size_t>(label)] = instructions.size();
}

}  // namespace ulna
