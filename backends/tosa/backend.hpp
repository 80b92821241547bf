#pragma once

#include <ulna/backend/backend.hpp>

namespace ulna::tosa {

/// The back end that compiles each of its partitions to a TOSA graph, and runs that.
BackendInfo backend_info();

}  // namespace ulna::tosa
