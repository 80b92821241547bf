#pragma once

#include "formats/onnx/operators/products.hpp"

namespace ulna::onnx {

/// Whether the input and weights are quantised 8-bit integers that the core can multiply as such.
bool has_integer_form(const Product& product);

/// The product from its true integer sums. It is in `target` where that is provably within one step
/// of the float operator, and otherwise in floats.
Term apply_integer_product(const Op& op, const Product& product,
                           const std::optional<Encoding>& target);

}  // namespace ulna::onnx
