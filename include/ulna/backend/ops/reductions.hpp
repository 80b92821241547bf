#pragma once

#include <ulna/backend/ops/attributes.hpp>

// Along axes. Reduced axes are kept, with extent 1.

namespace ulna {

/// On booleans, `minimum` is "all" and `maximum` is "any". Over nothing, each gives its identity.
enum class ReduceKind : uint8_t { sum, mean, product, minimum, maximum };

}  // namespace ulna

namespace ulna::op {

/// Encoded, for quantised sums and means.
struct Reduce {
  static constexpr std::string_view name = "reduce";

  ReduceKind kind = ReduceKind::sum;
  Axes axes;
  Rounding rounding = Rounding::nearest_even;

  void fields(auto& field) {
    field("kind", kind);
    field("axes", axes);
    field("rounding", rounding);
  }
};

/// Running sums or products.
struct Cumulate {
  static constexpr std::string_view name = "cumulate";
  static constexpr int newest_version = 2;

  ReduceKind kind = ReduceKind::sum;
  int axis = 0;
  /// Whether each result leaves out its own element.
  bool exclusive = false;
  /// Whether it runs from the last element to the first.
  bool reverse = false;

  int version(size_t /*inputs*/) const { return exclusive || reverse ? 2 : 1; }

  void fields(auto& field) {
    field("kind", kind);
    field("axis", axis);
    field("exclusive", exclusive);
    field("reverse", reverse);
  }
};

/// -> the `count` greatest or least values in order, and their int64 indices. Equal values keep
/// their order, so a count of 1 is the usual arg-max or arg-min.
struct TopK {
  static constexpr std::string_view name = "top_k";

  int axis = 0;
  int64_t count = 1;
  bool greatest = true;

  void fields(auto& field) {
    field("axis", axis);
    field("count", count);
    field("greatest", greatest);
  }
};

}  // namespace ulna::op
