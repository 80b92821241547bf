#pragma once

#include <string>
#include <vector>

#include "formats/onnx/rules.hpp"
#include "formats/onnx/typed_program.hpp"

namespace ulna::onnx {

/// The operators on sequences, optionals and maps. These have no lowerings.
std::vector<Rule> container_rules();

/// Adds the instructions of a node that has one of those rules. Gives its result, which is called
/// `name` if it is a new tensor.
Slot add_container_node(TypedProgram& program, NodeReader& reader, Slots inputs, std::string name);

}  // namespace ulna::onnx
