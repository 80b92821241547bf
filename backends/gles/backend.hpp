#pragma once

#include "gpu/backend.hpp"

namespace ulna::gles {

/// `choice` is an index, or part of a name in any letter case. If it is empty, this takes the first
/// GPU, or else the first device. The process opens each once, and again if its context is lost.
std::shared_ptr<gpu::Device> open_device(const std::string& choice);

/// A device that shares objects with the calling thread's current context. It closes with its
/// last session, because the application may then terminate the display.
std::shared_ptr<gpu::Device> open_shared_device();

BackendInfo backend_info();

}  // namespace ulna::gles
