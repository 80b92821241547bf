#pragma once

#include <optional>
#include <vector>

#include "formats/onnx/rules.hpp"
#include "program/program.hpp"

namespace ulna::onnx {

/// A node that has been read, and waits to learn what reads its outputs.
struct ReadNode {
  /// The index of its instruction.
  size_t place = 0;
  Lower lower;
  Quantized quantized = Quantized::as_lowered;
  std::optional<Encoding> quantizes_to{};
};

/// Gives the instruction of each node, in a sorted list, its lowering. This is where each
/// DequantizeLinear -> operator -> QuantizeLinear group is found (see context.hpp).
void bind_lowerings(Program& program, std::vector<ReadNode> nodes);

}  // namespace ulna::onnx
