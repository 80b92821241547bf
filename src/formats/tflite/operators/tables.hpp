#pragma once

#include <cstdint>
#include <functional>

#include "formats/tflite/node.hpp"

// Functions of 8- and 16-bit values, as tables that are filled when they are first needed. A table
// costs the same whatever is in it, so these always hold LiteRT's own results.

namespace ulna::tflite {

/// From a stored value to another, which is then saturated.
using StoredFunction = std::function<int64_t(int32_t)>;
using StoredFunction2 = std::function<int64_t(int32_t, int32_t)>;

/// `function` of each element. `key` names the function, given the encodings.
Term look_up(Term x, const Encoding& result, const Key& key, StoredFunction function);

/// The same for two 8-bit operands, which broadcast.
Term look_up(Term x, Term y, const Encoding& result, const Key& key, StoredFunction2 function);

/// Throws unless the encoding has one positive scale, and a zero point that its type can hold.
void require_quantized(const Encoding& encoding);

/// `x` in the encoding `result`, rounded as LiteRT's CONCATENATION does.
Term requantize(Term x, const Encoding& result);

}  // namespace ulna::tflite
