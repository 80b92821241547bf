#pragma once

#include "formats/arm_nn/node.hpp"

namespace ulna::arm_nn {

/// With the descriptor's padding and strides, and its dilations if it has any.
Window window_of(const Descriptor& descriptor, const Shape& size);

}  // namespace ulna::arm_nn
