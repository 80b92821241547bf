#include "formats/onnx/operators/containers.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "formats/onnx/operators/scores.hpp"
#include "formats/onnx/ports.hpp"

namespace ulna::onnx {
namespace {

using Kind = SequenceOp::Kind;

SequenceOp read_sequence_op(NodeReader& reader) {
  const std::string_view name = reader.op_type();
  if (name == "ConcatFromSequence")
    return {Kind::concat, reader.integer("axis"), reader.flag("new_axis")};
  if (name == "SplitToSequence") {
    const bool drops_axis = !reader.flag("keepdims", true) && !reader.has_input(1);
    return {Kind::split, reader.integer("axis", 0), drops_axis};
  }
  if (name == "SequenceAt") return {Kind::at};
  if (name == "SequenceErase") return {Kind::erase};
  if (name == "SequenceInsert") return {Kind::insert};
  if (name == "SequenceLength") return {Kind::length};
  return {Kind::construct};
}

Slot add_empty(TypedProgram& program, const SlotType& type) {
  const Slot slot = program.on_sequence({Kind::construct}, {});
  program.set_type(slot, type);
  return slot;
}

Slot add_optional(TypedProgram& program, NodeReader& reader) {
  if (reader.has_input(0)) {
    reader.ignore("type");
    return program.wrapped(reader.operand(0).slot);
  }
  SlotType type = slot_type_of(reader.value_type("type"));
  check_supported(type.container <= Container::sequence, "an optional map");
  type.is_optional = true;
  return add_empty(program, type);
}

Slot add_zip_map(TypedProgram& program, NodeReader& reader) {
  reader.expect_carried(0, std::nullopt);
  const Elements labels = read_labels(reader);
  const auto as_rows = [count = labels.stored.info.shape[0]](const OnnxNode& node) {
    const Term scores = as_matrix(node.input(0));
    check_model(scores.extent(1) == count, "it has {} labels for {}", count, scores.shape());
    return scores;
  };
  const Slot maps = program.on_sequence(
      {.kind = Kind::construct, .mixes = true},
      {program.constant(labels.stored), program.compute({reader.operand(0).slot}, as_rows)});
  program.set_type(
      maps, {.container = Container::maps, .key_type = labels.carried.value_or(DataType::int64)});
  return maps;
}

}  // namespace

std::vector<Rule> container_rules() {
  return {
      {"ConcatFromSequence", 11, takes(1)}, {"Optional", 15, takes(0, 1)},
      {"OptionalGetElement", 15, takes(1)}, {"OptionalHasElement", 15, takes(0, 1)},
      {"SequenceAt", 11, takes(2)},         {"SequenceConstruct", 11, takes(1, any_number)},
      {"SequenceEmpty", 11, takes(0)},      {"SequenceErase", 11, takes(1, 2)},
      {"SequenceInsert", 11, takes(2, 3)},  {"SequenceLength", 11, takes(1)},
      {"SplitToSequence", 11, takes(1, 2)}, {"ai.onnx.ml:ZipMap", 1, takes(1)},
  };
}

Slot add_container_node(TypedProgram& program, NodeReader& reader, Slots inputs, std::string name) {
  const std::string_view op_type = reader.op_type();
  if (op_type == "Optional") return add_optional(program, reader);
  if (op_type == "OptionalGetElement") return program.unwrapped(inputs.front());
  if (op_type == "OptionalHasElement") return program.has_element(reader.operand(0).slot);
  if (op_type == "ZipMap") return add_zip_map(program, reader);
  if (op_type == "SequenceEmpty") {
    return add_empty(program,
                     {carried_type(ElementType{reader.integer("dtype", 0)}), Container::sequence});
  }

  const SequenceOp op = read_sequence_op(reader);
  while (inputs.back() == Slot::none) inputs.pop_back();
  check_model(std::ranges::count(inputs, Slot::none) == 0, "one of its operands is omitted");
  if (op.reads_sequence()) {
    inputs.front() = program.unwrapped(inputs.front());
    check_supported(program.type_of(inputs.front()).container == Container::sequence,
                    "an input other than a sequence of tensors");
  }
  return program.on_sequence(op, std::move(inputs), std::move(name));
}

}  // namespace ulna::onnx
