#pragma once

#include "gpu/backend.hpp"

namespace ulna::opencl {

/// `choice` is an index, or part of a name in any letter case. If it is empty, this takes the first
/// GPU, or else the first device.
std::shared_ptr<gpu::Device> open_device(const std::string& choice);

BackendInfo backend_info();

}  // namespace ulna::opencl
