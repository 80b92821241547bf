#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/onnx/context.hpp"

namespace ulna::onnx {

using Tensors = std::span<const Tensor>;

/// Adds a node that runs `function`, for an operator that the core's can't express.
std::vector<Term> call_host(const OnnxNode& c, std::string name, ValueIds inputs,
                            std::vector<TensorInfo> outputs, op::Custom::Function function);

}  // namespace ulna::onnx
