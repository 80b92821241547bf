#pragma once

#include <span>
#include <string>

#include "formats/tosa/structure.hpp"
#include "graph/term.hpp"

// What each TOSA operator takes, and which core operators it becomes.

namespace ulna::tosa {

/// Such as "CONV2D".
std::string name_of(Code code);
/// Such as `CONV2D "features"`, after its result.
std::string describe(const Block& block, const Operator& op);

/// What `op` needs that Ulna lacks, or nothing.
std::string objection_to(const Block& block, const Operator& op);

/// Throws `invalid_model` unless the operands and attributes of `op` are ones that TOSA allows.
/// It must be free of objections, and not custom.
void verify(const Block& block, const Operator& op);

/// Adds the core operators for a verified `op`, which is node `source` of its file.
Term lower_operator(const Block& block, const Operator& op, std::span<const Term> inputs,
                    int32_t source);

}  // namespace ulna::tosa
