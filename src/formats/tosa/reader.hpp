#pragma once

#include <memory>

#include "formats/common/refusals.hpp"
#include "formats/tosa/structure.hpp"
#include "os/model_file.hpp"

namespace ulna::tosa {

/// Verifies a TOSA 1.0 file, and gives its main block. Tensors that only an extension allows are
/// added to `refusals`, and the block is then fit only to be described.
Block read_block(const std::shared_ptr<const ModelFile>& file, Refusals& refusals);

}  // namespace ulna::tosa
