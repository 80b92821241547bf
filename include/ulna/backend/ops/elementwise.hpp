#pragma once

#include <ulna/backend/ops/attributes.hpp>

// Operands broadcast as in NumPy.

namespace ulna {

enum class UnaryKind : uint8_t {
  // For floats and integers.
  abs,
  negate,
  sign,
  // For integers, and as logical negation for booleans.
  bitwise_not,
  // For floats. `round` takes ties to even.
  ceil,
  floor,
  round,
  reciprocal,
  sqrt,
  rsqrt,
  exp,
  log,
  erf,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  sigmoid,
  softplus,
  gelu,
  gelu_tanh,
  swish,         ///< x * sigmoid(x)
  hard_swish,    ///< x * clamp(x / 6 + 0.5, 0, 1)
  hard_sigmoid,  ///< clamp(alpha * x + beta, 0, 1)
  leaky_relu,    ///< x < 0 ? alpha * x : x
  elu,           ///< x < 0 ? alpha * (exp(x) - 1) : x
};

enum class BinaryKind : uint8_t {
  // For floats and integers. Integers wrap, and dividing one by zero is an error.
  add,
  subtract,
  multiply,
  divide,  ///< Integers truncate.
  floor_divide,
  remainder,  ///< Has the dividend's sign.
  modulo,     ///< Has the divisor's sign.
  power,
  minimum,  ///< NaN if either is NaN, as is `maximum`.
  maximum,
  prelu,  ///< a < 0 ? a * b : a
  // For floats.
  atan2,
  // For integers, and as logical operators for booleans.
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  // For integers. Shifting by the width or more shifts every bit out.
  shift_left,
  shift_right,
  // For every type. These give booleans.
  equal,
  not_equal,
  less,
  less_equal,
};

constexpr bool is_comparison(BinaryKind kind) {
  return kind >= BinaryKind::equal;
}

}  // namespace ulna

namespace ulna::op {

struct Unary {
  static constexpr std::string_view name = "unary";
  static constexpr bool is_elementwise = true;

  UnaryKind kind = UnaryKind::abs;
  float alpha = 0;
  float beta = 0;

  void fields(auto& field) {
    field("kind", kind);
    field("alpha", alpha);
    field("beta", beta);
  }
};

/// Operands have one type. Add, subtract and multiply may be quantised, and are then Encoded.
struct Binary {
  static constexpr std::string_view name = "binary";
  static constexpr bool is_elementwise = true;

  BinaryKind kind = BinaryKind::add;
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;

  void fields(auto& field) {
    field("kind", kind);
    bounds.fields(field);
    field("rounding", rounding);
  }
};

/// condition, if true, if false.
struct Select {
  static constexpr std::string_view name = "select";
  static constexpr bool is_elementwise = true;
};

struct Clamp {
  static constexpr std::string_view name = "clamp";
  static constexpr bool is_elementwise = true;

  Bounds bounds;

  void fields(auto& field) { bounds.fields(field); }
};

/// Converts stored values, as `store_elements` does. Encoded, with no quantisation.
struct Cast {
  static constexpr std::string_view name = "cast";
  static constexpr bool is_elementwise = true;
};

}  // namespace ulna::op
