#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include <ulna/model.hpp>

#include "formats/common/support.hpp"
#include "os/model_file.hpp"
#include "program/program.hpp"

namespace ulna::tflite {

/// Whether `bytes` begin as TFLite files do. They may still be truncated or damaged.
bool recognises(std::span<const std::byte> bytes);

/// Verifies the file and every node in it. All that is unsupported is listed in one error.
/// The caller adds the file's name to errors.
Program import_model(const std::shared_ptr<const ModelFile>& file, const LoadOptions& options);

/// In order of name. The notes are the types of the main input.
std::vector<OperatorSupport> supported_operators();

}  // namespace ulna::tflite
