#pragma once

#include <ulna/backend/ops/attributes.hpp>

namespace ulna::op {

/// The same bytes as another shape. Encoded, which relabels the bytes without converting them.
struct Reshape {
  static constexpr std::string_view name = "reshape";

  Shape shape;

  void fields(auto& field) { field("shape", shape); }
};

/// Slice, transpose, reverse and broadcast in one. Along output axis `i`, index `j` reads index
/// `starts[i] + j * steps[i]` of input axis `axes[i]`. `axes` is a permutation.
struct View {
  static constexpr std::string_view name = "view";

  Shape shape;
  Shape axes;
  Shape starts;
  Shape steps;

  void fields(auto& field) {
    field("shape", shape);
    field("axes", axes);
    field("starts", starts);
    field("steps", steps);
  }
};

struct Concat {
  static constexpr std::string_view name = "concat";

  int axis = 0;

  void fields(auto& field) { field("axis", axis); }
};

/// input, a one-element fill value. Amounts are not negative.
struct Pad {
  static constexpr std::string_view name = "pad";

  Shape before;
  Shape after;

  void fields(auto& field) {
    field("before", before);
    field("after", after);
  }
};

/// The same bytes as a type of another width. The narrower type has one more axis, the last, which
/// counts the parts of the wider. Encoded.
struct Bitcast {
  static constexpr std::string_view name = "bitcast";
};

/// No operands -> the int64 [count] numbers from `start` on. It is folded into a constant unless
/// one of the two moves, so only a back end that takes moving extents meets it.
struct Range {
  static constexpr std::string_view name = "range";

  int64_t start = 0;
  int64_t count = 0;

  void fields(auto& field) {
    field("start", start);
    field("count", count);
  }
};

}  // namespace ulna::op
