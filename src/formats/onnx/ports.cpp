#include "formats/onnx/ports.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/narrow_types.hpp"
#include "base/ports.hpp"
#include "formats/onnx/operators/conversions.hpp"
#include "formats/onnx/tensors.hpp"

namespace ulna::onnx {
namespace {

TensorSpec spec_of(const ValueInfoProto& value, const SlotType& type) {
  TensorSpec spec{.name = std::string(value.name),
                  .has_rank = value.shape.has_value() && type.container <= Container::sequence,
                  .container = type.container,
                  .is_optional = type.is_optional,
                  .key_type = type.key_type};
  if (value.type != ElementType::undefined) spec.info.type = any_type(value.type);
  if (type.carried) spec.info.type = *type.carried;
  check_supported(type.is_tensor() || !is_narrow_integer(spec.info.type), "{}",
                  declared_type(spec));
  if (spec.has_rank) {
    spec.info.shape = Shape(*value.shape);
    spec.axis_names.assign(value.axis_names.begin(), value.axis_names.end());
  }
  spec.default_shape = spec.info.shape;
  std::ranges::replace(spec.default_shape, free_extent, 1);
  return spec;
}

}  // namespace

SlotType slot_type_of(const ValueInfoProto& value) {
  constexpr std::string_view optional = "optional ";
  std::string_view containers = value.containers;
  SlotType type{.carried = carried_type(value.type),
                .is_optional = containers.starts_with(optional)};
  if (type.is_optional) containers.remove_prefix(optional.size());
  if (containers == "sequence ") {
    type.container = Container::sequence;
  } else if (!type.is_optional && (containers == "map " || containers == "sequence map ")) {
    type.container = containers == "map " ? Container::map : Container::maps;
    type.key_type = any_type(value.key_type);
  } else {
    check_supported(containers.empty(), "{}type", value.containers);
  }
  return type;
}

Slot add_input(TypedProgram& program, const ValueInfoProto& input) {
  const SlotType type = slot_type_of(input);
  check_supported(type.container != Container::maps, "{}type", input.containers);
  check_model(input.type != ElementType::undefined, "input {:?} has no type", input.name);
  const TensorSpec& spec = program.input_specs.emplace_back(spec_of(input, type));
  const Slot slot = program.inputs.emplace_back(program.add_slot(spec.name));
  program.set_type(slot, type);
  const DataType element = spec.info.type;
  if (!is_narrow_integer(element)) return slot;

  program.slots[index_of(slot)].carried = element;
  const auto extend = [element](const OnnxNode& node) { return wrap(node.input(0), element); };
  return program.compute({slot}, extend, element);
}

void add_output(TypedProgram& program, const ValueInfoProto& output, Slot result, bool is_whole) {
  const SlotType declared = slot_type_of(output);
  const bool is_typed = output.type != ElementType::undefined || !output.containers.empty();
  if (is_typed) result = declared.is_optional ? program.wrapped(result) : program.unwrapped(result);
  const SlotType type = is_whole ? program.type_of(result) : declared;
  const TensorSpec& spec = program.output_specs.emplace_back(spec_of(output, type));
  check_model(
      !is_typed || (type.container == declared.container && (type.carried || !declared.carried)),
      "output {:?} doesn't hold the type that it is declared with", output.name);
  if (is_narrow_integer(spec.info.type)) {
    const int mask = (1 << narrow_format(spec.info.type).bits) - 1;
    result = program.compute({result}, [mask](const OnnxNode& node) {
      return node.input(0).apply(BinaryKind::bitwise_and, mask).cast(DataType::uint8);
    });
  }
  program.outputs.push_back(result);
}

}  // namespace ulna::onnx
