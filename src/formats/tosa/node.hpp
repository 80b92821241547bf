#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include <ulna/backend/elements.hpp>

#include "formats/tosa/structure.hpp"
#include "graph/term.hpp"

namespace ulna::tosa {

/// One TOSA operator on its way to core operators. Its operands have the right types.
///
/// TOSA gives zero points to operators, and the core gives them to tensors, as a quantisation with
/// a scale of 1. A result keeps that label until a reader wants another, so that one layer can lead
/// straight into the next.
struct TosaNode {
  const Block& block;
  const Operator& op;
  std::span<const Term> values;
  int32_t source;

  const Attributes& attributes() const { return op.attributes; }
  const Declaration& operand(int index) const { return block.tensors[op.inputs[index]]; }
  const Declaration& result() const { return block.tensors[op.outputs[0]]; }
  DataType type(int index = 0) const { return storage_of(operand(index).type); }
  DataType result_type() const { return storage_of(result().type); }

  /// With no quantisation.
  Term input(int index) const;
  /// The same, for one that must have `rank` axes.
  Term input(int index, int rank) const;
  /// As `type`, with whatever quantisation it has, for operators that work on stored values.
  Term stored(int index, DataType type) const;
  /// Labelled with the zero point that operand `zero_index` holds.
  Term centered(int index, int zero_index, int rank) const;
  /// The first two inputs, which must have the same rank.
  std::pair<Term, Term> pair() const;

  /// The elements of a constant operand that must be a list of `length`.
  std::vector<int64_t> integers(int index, int64_t length) const;
  Shape list(int index, int64_t length) const { return Shape(integers(index, length)); }
  /// Only int8 may have one other than 0.
  int32_t zero_point(int index) const;

  /// The `axis` attribute, which must be one of the first input's.
  int axis() const;
  /// Whether the input is float, and NaN is to count as missing.
  bool ignores_nan() const;
};

/// The unsigned integer of the same size.
DataType unsigned_type(DataType type);

}  // namespace ulna::tosa
