#pragma once

#include <cstdint>

#include "base/extent.hpp"
#include "base/fail.hpp"

namespace ulna {

/// An operation on a sequence, which is a list of tensors of one type. Each kind names its
/// operands.
struct SequenceOp {
  enum class Kind : uint8_t {
    construct,  ///< Any number of items.
    split,      ///< A tensor, and perhaps the size of its parts, or a list of their sizes.
    insert,     ///< A sequence, an item, and perhaps a position.
    erase,      ///< A sequence, and perhaps a position.
    at,         ///< A sequence and a position.
    length,     ///< A sequence.
    concat,     ///< A sequence.
  };

  Kind kind = Kind::construct;
  int64_t axis = 0;
  /// For `split` and `concat`: the items have no such axis, and each is one index along it.
  bool stacks = false;
  /// For `construct` and `insert`: the items may differ in type, as those of a map do.
  bool mixes = false;

  bool reads_sequence() const { return kind >= Kind::insert; }
  bool gives_sequence() const { return kind <= Kind::erase; }
};

/// A position that may count from the back, counted from the front. It can be at most `last`.
inline Extent sequence_position(Extent given, Extent length, Extent last) {
  const Extent position = given < 0 ? given + length : given;
  check_model(position >= 0 && position <= last, "position {} is outside a sequence of {} items",
              given, length);
  return position;
}

}  // namespace ulna
