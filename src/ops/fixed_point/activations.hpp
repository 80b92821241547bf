#pragma once

#include <cstdint>
#include <functional>

#include <ulna/backend/ops.hpp>

namespace ulna::fixed_point {

/// What LiteRT's kernel for `unary` makes of one stored value, before it is clamped to the type.
/// Both encodings have one positive scale. Throws `unsupported` if LiteRT has no such kernel.
std::function<int64_t(int32_t)> activation(const op::Unary& unary, const Encoding& input,
                                           const Encoding& output);

}  // namespace ulna::fixed_point
