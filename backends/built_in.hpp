#pragma once

#include <vector>

#include <ulna/backend/backend.hpp>

namespace ulna {

std::vector<BackendInfo> built_in_backends();

}  // namespace ulna
