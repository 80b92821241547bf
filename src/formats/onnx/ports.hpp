#pragma once

#include "formats/onnx/proto.hpp"
#include "formats/onnx/typed_program.hpp"

// The inputs and outputs of a model's main graph. Each function throws `unsupported`, naming a
// type.

namespace ulna::onnx {

SlotType slot_type_of(const ValueInfoProto& value);

/// Gives the slot that the graph's nodes read.
Slot add_input(TypedProgram& program, const ValueInfoProto& input);

/// Unless `is_whole`, some nodes were refused, and the type of `result` may not be known.
void add_output(TypedProgram& program, const ValueInfoProto& output, Slot result, bool is_whole);

}  // namespace ulna::onnx
