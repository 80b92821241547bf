#pragma once

#include <string>

#include <ulna/backend/ops/attributes.hpp>

// Inside a run, a string is an int64: its place in `Context::strings`. Equal strings have equal
// numbers, and the empty one is 0, so the other operators move and compare them. These make new
// ones, or look inside them. They are never folded or saved.

namespace ulna {

enum class TextKind : uint8_t {
  join,  ///< Two operands of one shape.
  lower,
  upper,
  format,  ///< From numbers.
  parse,   ///< To numbers. Encoded.
};

}  // namespace ulna

namespace ulna::op {

/// One result for each element.
struct Text {
  static constexpr std::string_view name = "text";
  static constexpr bool uses_strings = true;

  TextKind kind = TextKind::join;

  void fields(auto& field) { field("kind", kind); }
};

/// strings [N] -> how many parts each has [N], and the first `width` of those [N, `width`].
struct SplitText {
  static constexpr std::string_view name = "split_text";
  static constexpr bool uses_strings = true;

  /// If it is empty, runs of white space part the words.
  std::string delimiter;
  /// Unless it is negative.
  int64_t most_splits = -1;
  int64_t width = 0;

  void fields(auto& field) {
    field("delimiter", delimiter);
    field("most_splits", most_splits);
    field("width", width);
  }
};

}  // namespace ulna::op
