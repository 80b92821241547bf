#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <ulna/model.hpp>

#include "os/model_file.hpp"
#include "program/program.hpp"

namespace ulna::tosa {

/// Whether `bytes` begin as TOSA files do. They may still be damaged, or of another version.
bool recognises(std::span<const std::byte> bytes);

/// Verifies the file and every operator in it. All that is unsupported is listed in one error.
/// The caller adds the file's name to errors.
Program import_model(const std::shared_ptr<const ModelFile>& file, const LoadOptions& options);

}  // namespace ulna::tosa
