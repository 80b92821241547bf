#include <ulna/backend/plugin.hpp>

#include "opencl/backend.hpp"

ULNA_PLUGIN(ulna::opencl::backend_info)
