#pragma once

#include <ulna/backend/ops/attributes.hpp>

namespace ulna {

enum class PoolKind : uint8_t {
  maximum,
  average,
  /// The int64 position of the first maximum, counted over the input's spatial axes.
  arg_maximum,
};

}  // namespace ulna

namespace ulna::op {

/// input [N, spatial..., C]. Padding never wins a maximum. An average divides by the taps that fall
/// on the input, or on the padding within `counted_before` and `counted_after` of it (none if those
/// are empty). Encoded, for averages.
struct Pool {
  static constexpr std::string_view name = "pool";

  PoolKind kind = PoolKind::maximum;
  Window window;
  Shape counted_before{};
  Shape counted_after{};
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;

  void fields(auto& field) {
    field("kind", kind);
    window.fields(field);
    field("counted_before", counted_before);
    field("counted_after", counted_after);
    bounds.fields(field);
    field("rounding", rounding);
  }
};

}  // namespace ulna::op
