#pragma once

#include <cstddef>
#include <vector>

#include "formats/tosa/structure.hpp"

namespace ulna::tosa {

/// A TOSA 1.0 file whose only region and block, both "main", hold `block`. It leaves out operators
/// that no output needs.
std::vector<std::byte> write_block(const Context& context, const Block& block);

}  // namespace ulna::tosa
