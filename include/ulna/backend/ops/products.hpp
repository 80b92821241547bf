#pragma once

#include <ulna/backend/ops/attributes.hpp>

// Integer operands have their zero points subtracted, and accumulate in int32 (int64 for 16-bit
// input), to which a bias of that type is added. A quantised result is then rescaled; a plain int32
// or int64 one is the accumulator itself. Weights may be per-channel along the output channels.

namespace ulna::op {

/// input [N, spatial..., C], weights [O, window..., C / groups], (bias [O]), (rescales [O, 3]).
/// Encoded. Each row of the rescales is a multiplier, a shift and a count of roundings, as in TOSA.
/// They stand in place of `rounding`.
struct Conv {
  static constexpr std::string_view name = "conv";
  static constexpr int newest_version = 2;

  Window window;
  int64_t groups = 1;
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;

  void fields(auto& field) {
    window.fields(field);
    field("groups", groups);
    bounds.fields(field);
    field("rounding", rounding);
  }
  int version(size_t inputs) const { return inputs > 3 ? 2 : 1; }
};

/// Operands as for `Conv`. Input position `i` and tap `k` add to output position
/// `i * stride + k * dilation - pad_before`. Padding crops, and negative padding extends. Encoded.
struct TransposedConv {
  static constexpr std::string_view name = "transposed_conv";

  Window window;
  int64_t groups = 1;
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;

  void fields(auto& field) {
    window.fields(field);
    field("groups", groups);
    bounds.fields(field);
    field("rounding", rounding);
  }
};

/// a [..., M, K], b [..., K, N] or transposed [..., N, K], (bias [N]). Batch axes broadcast.
/// Encoded.
struct MatMul {
  static constexpr std::string_view name = "mat_mul";

  bool transposed_b = false;
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;

  void fields(auto& field) {
    field("transposed_b", transposed_b);
    bounds.fields(field);
    field("rounding", rounding);
  }
};

/// Float matrices [..., N, N] -> their determinants [...].
struct Determinant {
  static constexpr std::string_view name = "determinant";
};

}  // namespace ulna::op
