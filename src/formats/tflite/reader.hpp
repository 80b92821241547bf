#pragma once

#include <memory>
#include <span>

#include <ulna/model.hpp>

#include "formats/tflite/structure.hpp"
#include "os/model_file.hpp"

namespace ulna::tflite {

/// Verifies a file, and copies all of it but the weights.
std::shared_ptr<const Structure> read_structure(
    const std::shared_ptr<const ModelFile>& file,
    std::span<const std::span<const std::byte>> external_buffers = {});

/// The entries of custom options, if they are a well-formed FlexBuffers map.
CustomAttributes read_custom_options(std::span<const std::byte> bytes);

}  // namespace ulna::tflite
