#pragma once

#include <string>

#include <ulna/model.hpp>

#include "files/file_kind.hpp"

// ExecuteNetwork's files. Each holds one tensor, as flat text or as .npy.

namespace ulna::cli {

/// The file is a flat list, or is laid out as `info` is. If `quantizes`, it holds real numbers.
Tensor read_tensor(const std::string& file, const std::string& name, const TensorInfo& info,
                   bool quantizes);

/// Its extension says which an output's file is.
FileKind kind_of_output(const std::string& file);

/// The content of an output's file.
std::string write_tensor(const std::string& file, const std::string& name, const Tensor& tensor);

/// Each stored value with a space after it. Floats have six decimals, or else all of their digits.
std::string values_text(const Tensor& tensor, bool in_full);

}  // namespace ulna::cli
