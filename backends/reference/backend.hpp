#pragma once

#include <ulna/backend/backend.hpp>

namespace ulna::reference {

/// Runs every core operator through `evaluate`, one node at a time, on one thread.
BackendInfo backend_info();

}  // namespace ulna::reference
