#pragma once

#include <ulna/backend/backend.hpp>

namespace ulna::cpu {

/// The back end that runs operators on vector kernels and the thread pool.
BackendInfo backend_info();

}  // namespace ulna::cpu
