#include "formats/onnx/typed_program.hpp"

#include "base/fail.hpp"
#include "base/narrow_types.hpp"

namespace ulna::onnx {

SlotType TypedProgram::type_of(Slot slot) const {
  const auto found = types_.find(slot);
  return found == types_.end() ? SlotType{} : found->second;
}

void TypedProgram::set_type(Slot slot, const SlotType& type) {
  if (slot == Slot::none || (type.is_tensor() && !type.carried && !types_.contains(slot))) return;
  types_[slot] = type;
  has_strings_ |= type.carried == DataType::string || type.key_type == DataType::string;
  // Only tensors have names, since those are for watching.
  if (!type.is_tensor()) names.tensors[index_of(slot)].clear();
  if (type.carried && !is_narrow_integer(*type.carried))
    slots[index_of(slot)].carried = type.carried;
}

void TypedProgram::require_tensors(std::span<const Slot> operands) const {
  for (const Slot slot : operands)
    check_supported(type_of(slot).is_tensor(), "a sequence, map or optional as input");
}

Slot TypedProgram::constant(const Value& value, std::optional<DataType> carried, std::string name) {
  const Slot slot = add_constant(std::move(name), value.info, value.constant);
  set_type(slot, {carried});
  return slot;
}

Slot TypedProgram::constant(const Tensor& tensor) {
  return constant(Value{tensor.info(), Constant::copy_of(tensor.bytes())});
}

Slot TypedProgram::compute(Slots operands, Lower lower, std::optional<DataType> carried) {
  require_tensors(operands);
  const Slot result = add_slot("");
  set_type(result, {carried});
  auto lower_node = [lower = std::move(lower)](TracedNode& lowering) {
    lowering.set_output(0, lower(OnnxNode(lowering, {})));
  };
  instructions.emplace_back(
      instruction::Compute{std::move(lower_node), std::move(operands), {result}, source_});
  return result;
}

Slot TypedProgram::on_sequence(const SequenceOp& op, Slots operands, std::string name) {
  require_tensors(std::span(operands).subspan(op.reads_sequence() ? 1 : 0));
  SlotType type{.container = op.gives_sequence() ? Container::sequence : Container::tensor};
  if (!operands.empty() && op.kind != SequenceOp::Kind::length)
    type.carried = type_of(operands.front()).carried;
  // An empty sequence takes the type of its first item.
  if (op.kind == SequenceOp::Kind::insert && !type.carried)
    type.carried = type_of(operands[1]).carried;
  const Slot result = add_slot(std::move(name));
  set_type(result, type);
  instructions.emplace_back(instruction::OnSequence{op, std::move(operands), result, source_});
  return result;
}

Slot TypedProgram::item_of(Slot sequence, int64_t index) {
  return on_sequence({SequenceOp::Kind::at}, {sequence, position(index)});
}

Slot TypedProgram::wrapped(Slot slot) {
  SlotType type = type_of(slot);
  if (std::exchange(type.is_optional, true)) return slot;
  check_supported(type.container <= Container::sequence, "an optional map");
  const Slot result = type.container == Container::tensor
                          ? on_sequence({SequenceOp::Kind::construct}, {slot})
                          : on_sequence({.kind = SequenceOp::Kind::insert, .mixes = true},
                                        {slot, position(0), position(0)});
  set_type(result, type);
  return result;
}

Slot TypedProgram::unwrapped(Slot slot) {
  const SlotType type = type_of(slot);
  if (!type.is_optional) return slot;
  if (type.container == Container::tensor) return item_of(slot, 0);
  return on_sequence({SequenceOp::Kind::erase}, {slot, position(0)});
}

Slot TypedProgram::has_element(Slot slot) {
  const Slot count = type_of(slot).is_optional ? on_sequence({SequenceOp::Kind::length}, {slot})
                                               : position(slot == Slot::none ? 0 : 1);
  return compute({count}, [](const OnnxNode& node) { return node.input(0) > 0; });
}

}  // namespace ulna::onnx
