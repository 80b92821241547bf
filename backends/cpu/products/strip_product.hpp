#pragma once

#include <optional>
#include <string>

#include <ulna/backend/epilogue.hpp>

#include "backends/cpu/products/strips.hpp"

namespace ulna::cpu {

/// A step of a language model: `product(normalize(x))` with its epilogue, or the gated
/// `product(normalize(x)) * activation(gate(normalize(x)))`. It holds no count of rows.
struct StripProductSpec {
  struct Factor {
    StripSource weights;
    Constant bias{};
    /// Where the result's columns start among the weights'. It is a multiple of `strip_grain`.
    int64_t first_column = 0;
  };
  /// Along each row. The scale and the bias may be absent.
  struct Normalization {
    op::Normalize op;
    Constant scale{};
    Constant bias{};
  };

  Factor product;
  int64_t columns = 0;
  op::InputPrecision precision = op::InputPrecision::floats;
  /// Any residual is the step's second input.
  Epilogue epilogue{};
  std::optional<Normalization> normalization{};
  /// It has the product's format and no epilogue, and nor then has the product.
  std::optional<Factor> gate{};
  /// The name of a float kernel of one input.
  std::string activation{};
};

/// The most lanes that any instruction set has.
inline constexpr int64_t strip_grain = 16;

/// For a supported `BlockMatMul`, or a `MatMul` of float32 by one constant matrix. Otherwise
/// nothing.
std::optional<StripProductSpec> strip_product_of(const NodeView& node);

WorkloadPointer make_strip_product(const StripProductSpec& spec, const NodeView& node,
                                   const Target& target);

/// The step that widens the rows of `table` that the node's input `indices` names.
WorkloadPointer make_strip_gather(const StripSource& table, int indices, const NodeView& node,
                                  const Target& target);

}  // namespace ulna::cpu
