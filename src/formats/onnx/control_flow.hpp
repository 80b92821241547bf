#pragma once

#include "base/function_ref.hpp"
#include "formats/onnx/node_reader.hpp"
#include "formats/onnx/typed_program.hpp"

namespace ulna::onnx {

/// A node that holds graphs, on its way into a program as jumps around their instructions.
struct ControlNode {
  TypedProgram& program;
  NodeReader& reader;
  Slots inputs;
  /// None of these is omitted.
  Slots outputs;
  int32_t source;
  /// Adds the instructions of a graph that reads `arguments`, and gives its results.
  FunctionRef<Slots(const GraphProto& graph, const Slots& arguments)> add_graph;
};

void add_if(const ControlNode& node);
void add_loop(const ControlNode& node);
void add_scan(const ControlNode& node);
void add_sequence_map(const ControlNode& node);

}  // namespace ulna::onnx
