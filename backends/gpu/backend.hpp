#pragma once

#include <ulna/backend/backend.hpp>

#include "gpu/device.hpp"

namespace ulna::gpu {

/// All of a GPU back end but its description. `open` gets the value of the option `device`.
BackendInfo backend_info(const std::string& id, Device& (*open)(const std::string& choice));

}  // namespace ulna::gpu
