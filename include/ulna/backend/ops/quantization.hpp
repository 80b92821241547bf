#pragma once

#include <ulna/backend/ops/attributes.hpp>

namespace ulna::op {

/// float32 -> `round(x / scale) + zero_point`, saturated. Ties go to even, or away from zero under
/// `fixed_point`. Encoded.
struct Quantize {
  static constexpr std::string_view name = "quantize";
  static constexpr bool is_elementwise = true;

  Rounding rounding = Rounding::nearest_even;

  void fields(auto& field) { field("rounding", rounding); }
};

/// Quantised -> float32 `scale * (x - zero_point)`.
struct Dequantize {
  static constexpr std::string_view name = "dequantize";
  static constexpr bool is_elementwise = true;
};

/// float32 -> plain uint8, and the float32 scale [] and uint8 zero point [] that it is in. They
/// spread the input's range, widened to hold 0, over every step.
struct DynamicQuantize {
  static constexpr std::string_view name = "dynamic_quantize";
};

/// From one per-tensor quantisation to another. Encoded.
struct Rescale {
  static constexpr std::string_view name = "rescale";
  static constexpr bool is_elementwise = true;

  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;

  void fields(auto& field) {
    bounds.fields(field);
    field("rounding", rounding);
  }
};

/// 8- or 16-bit input, table [256 or 65536] -> `table[x - lowest]`, in the table's encoding.
struct Lookup {
  static constexpr std::string_view name = "lookup";
  static constexpr bool is_elementwise = true;
};

/// Two 8-bit inputs of one shape, 8-bit table [256, 256] -> `table[a, b]`, in the table's encoding.
/// The inputs' bits are read as unsigned.
struct LookupPair {
  static constexpr std::string_view name = "lookup_pair";
};

}  // namespace ulna::op
