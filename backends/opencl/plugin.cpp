#include <ulna/backend/plugin.hpp>

#include "backend.hpp"

ULNA_PLUGIN(ulna::opencl::backend_info)
