#pragma once

#include <vector>

#include "gles/gl_thread.hpp"

namespace ulna::gles {

/// Those that need no window system, with GPUs before software. They may be unable to start.
std::vector<EGLDisplay> headless_displays();

}  // namespace ulna::gles
