#include "program/traced_sequence.hpp"

#include <algorithm>
#include <utility>

#include "graph/term.hpp"

namespace ulna {
namespace {

/// More parts than this are left to the run, unless the file lists their sizes.
constexpr int64_t most_listed_parts = 256;

Extent only_extent(const Builder& builder, ValueId value) {
  const ExtentList elements = builder.read_extents(value);
  check_model(elements.size() == 1, "it needs one integer, but got {}", builder.info(value));
  return elements.front();
}

/// How a tensor is split into parts of one size, of which the last may be short.
struct EvenParts {
  EvenParts(Builder& builder, const SequenceOp& op, const SharedList<ValueId>& operands)
      : whole(builder, operands[0]),
        extent(whole.extent(op.axis)),
        size(operands.size() > 1 ? only_extent(builder, operands[1]) : Extent(1)) {
    check_model(size > 0, "it can't split into parts of {}", size);
  }

  Term whole;
  Extent extent;
  Extent size;
};

SharedList<ValueId> parts_of_sizes(Term whole, int64_t axis, const ExtentList& sizes) {
  SharedList<ValueId> parts;
  Extent start = 0;
  for (const Extent size : sizes) {
    parts.insert(whole.context(), parts.size(), whole.slice(axis, start, size));
    start += size;
  }
  check_model(start == whole.extent(axis), "its parts add up to {}, and not to {}", start,
              whole.extent(axis));
  return parts;
}

}  // namespace

bool TracedSequence::allows(Builder& builder, const SequenceOp& op,
                            std::span<const ValueId> tensors, bool lists_all) const {
  if (!op.reads_sequence()) return true;
  const auto positions = tensors.subspan(op.kind == SequenceOp::Kind::insert ? 1 : 0);
  if (!positions.empty() && !builder.is_constant(positions[0])) return false;
  if (!is_split()) return true;
  if (operands_.size() > 1 && !builder.is_known(operands_[1])) return false;
  if (op.kind == SequenceOp::Kind::at || op.kind == SequenceOp::Kind::length) return true;
  const Extent count = length(builder);
  return !count.moves() && (lists_all || count <= most_listed_parts);
}

TracedSequence::Result TracedSequence::apply(Builder& builder, const instruction::OnSequence& node,
                                             std::span<const ValueId> tensors) && {
  using Kind = SequenceOp::Kind;
  const SequenceOp& op = node.op;
  const auto position = [&](size_t operand, Extent last) {
    const Extent given = operand < tensors.size() ? only_extent(builder, tensors[operand]) : last;
    return sequence_position(given, length(builder), last);
  };
  if (op.kind != Kind::at && op.kind != Kind::length) list_items(builder);
  maker_.mixes |= op.mixes;
  switch (op.kind) {
    case Kind::construct:
      for (const ValueId tensor : tensors) add_item(builder, operands_.size(), tensor);
      break;
    case Kind::split:
      if (tensors.size() > 1 && builder.rank(tensors[1]) > 0 && builder.is_known(tensors[1])) {
        operands_ =
            parts_of_sizes({builder, tensors[0]}, op.axis, builder.read_extents(tensors[1]));
        break;
      }
      maker_ = op;
      for (const ValueId tensor : tensors)
        operands_.insert(builder.context(), operands_.size(), tensor);
      break;
    case Kind::insert: add_item(builder, position(1, operands_.size()), tensors[0]); break;
    case Kind::erase: operands_.erase(builder.context(), position(0, operands_.size() - 1)); break;
    case Kind::at: return item(builder, position(0, length(builder) - 1));
    case Kind::length: return builder.reshape(builder.list(ExtentList{length(builder)}), {});
    case Kind::concat: return join_items(builder, op);
  }
  source_ = node.source;
  return std::move(*this);
}

Extent TracedSequence::length(Builder& builder) const {
  if (!is_split()) return operands_.size();
  const EvenParts parts(builder, maker_, operands_);
  return ceil_div(parts.extent, parts.size);
}

ValueId TracedSequence::item(Builder& builder, Extent index) const {
  if (!is_split()) return operands_[index];
  const auto [whole, extent, size] = EvenParts(builder, maker_, operands_);
  if (maker_.stacks) return whole.at(maker_.axis, index);
  const Extent start = index * size;
  return whole.slice(maker_.axis, start, std::min(size, extent - start));
}

void TracedSequence::list_items(Builder& builder) {
  if (!is_split()) return;
  TracedSequence listed;
  for (int64_t i = 0, count = length(builder); i < count; ++i)
    listed.add_item(builder, i, item(builder, i));
  *this = std::move(listed);
}

void TracedSequence::add_item(Builder& builder, int64_t position, ValueId item) {
  const DataType type = builder.type(operands_.size() > 0 ? operands_[0] : item);
  check_model(maker_.mixes || builder.type(item) == type, "a sequence of {} can't hold {}", type,
              builder.info(item));
  operands_.insert(builder.context(), position, item);
}

ValueId TracedSequence::join_items(Builder& builder, const SequenceOp& op) const {
  check_model(operands_.size() > 0, "its sequence is empty");
  std::vector<Term> parts(operands_.size());
  for (int64_t i = 0; i < operands_.size(); ++i) {
    const Term part(builder, operands_[i]);
    parts[i] = op.stacks ? part.unsqueeze(op.axis) : part;
  }
  return concat(parts, op.axis);
}

}  // namespace ulna
