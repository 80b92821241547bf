#pragma once

#include <variant>
#include <vector>

#include <ulna/tensor.hpp>

namespace ulna {

/// A map, with `keys` [K] and `values` [K]. With `values` [N, K], it is N maps with the same keys.
struct TensorMap {
  Tensor keys;
  Tensor values;
};

/// Any input or output of a model: an optional one that is absent, a tensor, a sequence, or maps.
using Datum = std::variant<std::monostate, Tensor, std::vector<Tensor>, TensorMap>;

}  // namespace ulna
