#pragma once

#include <span>
#include <variant>

#include "graph/builder.hpp"
#include "program/program.hpp"
#include "program/shared_list.hpp"

namespace ulna {

/// A sequence that was made in the stage that is being traced. Operations on it at known positions
/// only pass values about, so the list that an exporter writes for `split` or `stack` costs
/// nothing.
class TracedSequence {
 public:
  using Result = std::variant<ValueId, TracedSequence>;

  /// What `maker` makes of `operands` is this sequence.
  const SequenceOp& maker() const { return maker_; }
  const SharedList<ValueId>& operands() const { return operands_; }
  /// The last node that changed it.
  int32_t source() const { return source_; }

  /// Whether `apply` can do `op` to this sequence, with these other operands. One of very many
  /// parts is left to the run, unless `lists_all`.
  bool allows(Builder& builder, const SequenceOp& op, std::span<const ValueId> tensors,
              bool lists_all) const;
  /// An operation that reads no sequence is applied to an empty one.
  Result apply(Builder& builder, const instruction::OnSequence& node,
               std::span<const ValueId> tensors) &&;

 private:
  /// A tensor stays whole until an item is wanted, so that no plan grows with its length.
  bool is_split() const { return maker_.kind == SequenceOp::Kind::split; }
  Extent length(Builder& builder) const;
  ValueId item(Builder& builder, Extent index) const;
  /// Makes a list of the items of a split tensor.
  void list_items(Builder& builder);
  void add_item(Builder& builder, int64_t position, ValueId item);
  ValueId join_items(Builder& builder, const SequenceOp& op) const;

  SequenceOp maker_;
  SharedList<ValueId> operands_;
  int32_t source_ = -1;
};

}  // namespace ulna
