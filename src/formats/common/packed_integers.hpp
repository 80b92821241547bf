#pragma once

#include <ulna/backend/constant.hpp>
#include <ulna/tensor.hpp>

namespace ulna {

/// Integers of fewer than 8 bits, lowest bits first, as one byte each.
Constant unpacked(const Constant& packed, const TensorInfo& info, int bits);

}  // namespace ulna
