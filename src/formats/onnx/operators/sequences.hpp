#pragma once

#include <optional>
#include <vector>

#include "formats/onnx/rules.hpp"
#include "program/sequence_op.hpp"

namespace ulna::onnx {

/// These have no lowerings. Each node becomes an instruction of its own.
std::vector<Rule> sequence_rules();

/// Nothing unless the node has one of those rules.
std::optional<SequenceOp> read_sequence_op(const Rule& rule, NodeReader& reader);

}  // namespace ulna::onnx
