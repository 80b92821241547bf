#include <ulna/backend/plugin.hpp>

#include "gles/backend.hpp"

ULNA_PLUGIN(ulna::gles::backend_info)
