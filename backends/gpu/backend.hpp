#pragma once

#include <ulna/backend/backend.hpp>

#include "gpu/device.hpp"

namespace ulna::gpu {

/// Gives the device that the option `device` names, or any of the back end's own options.
using OpenDevice = std::shared_ptr<Device> (*)(const BackendOptionValues& options);

/// All of a GPU back end but its description.
BackendInfo backend_info(const std::string& id, OpenDevice open);

}  // namespace ulna::gpu
