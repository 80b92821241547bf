#pragma once

#include <ulna/backend/backend.hpp>

namespace ulna::opencl {

BackendInfo backend_info();

}  // namespace ulna::opencl
