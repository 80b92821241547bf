#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <ulna/model.hpp>

#include "os/model_file.hpp"
#include "program/program.hpp"

// The files of Arm NN's serializer, `.armnn`.

namespace ulna::arm_nn {

bool recognises(std::span<const std::byte> bytes);

/// Inputs and outputs are in the order of their binding ids, which are their aliases. `tensors`
/// lists every layer's outputs, in the file's order.
Program import_model(const std::shared_ptr<const ModelFile>& file, const LoadOptions& options);

}  // namespace ulna::arm_nn
