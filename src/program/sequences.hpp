#pragma once

#include <span>

#include "program/environment.hpp"
#include "program/sequence_op.hpp"

namespace ulna {

/// Does an operation during a run, and may move from its operands. Items share their elements with
/// the tensors that they came from. If those are only described, so is the result.
Binding apply(const Context& context, StoragePool& pool, const SequenceOp& op,
              std::span<Binding> operands);

}  // namespace ulna
