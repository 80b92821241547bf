#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include <ulna/model.hpp>

#include "formats/common/support.hpp"
#include "os/model_file.hpp"
#include "program/program.hpp"

namespace ulna::onnx {

/// Whether `bytes` begin as ONNX files do. They may still be truncated or damaged.
bool recognises(std::span<const std::byte> bytes);

/// Verifies the file and every node in it. All that is unsupported is listed in one error.
/// The caller adds the file's name to errors.
Program import_model(const std::shared_ptr<const ModelFile>& file, const LoadOptions& options);

/// Sorted by name, which is `domain:name` outside ONNX's own domain.
std::vector<OperatorSupport> supported_operators();

}  // namespace ulna::onnx
