#pragma once

#include <memory>

#include "formats/tflite/structure.hpp"
#include "program/program.hpp"

namespace ulna::tflite {

/// Subgraphs that CALL_ONCE would run, but which have become the initial values of variables.
using Initialisers = std::vector<int64_t>;

/// Checks the subgraph `entry` and all that it calls, and writes them as one list of instructions.
/// Programs that share variables must agree on what has been run, so each but the first is given
/// the first one's result as `shared`.
Initialisers to_program(const std::shared_ptr<const Structure>& structure, int64_t entry,
                        const LoadOptions& options, const Initialisers* shared, Program& program);

}  // namespace ulna::tflite
