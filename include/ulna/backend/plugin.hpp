#pragma once

#include <cstdint>

#include <ulna/backend/backend.hpp>
#include <ulna/export.hpp>

namespace ulna {

/// Rises with any change to the binary layout of the public headers. A plug-in loads only into a
/// library of the same number, and needs no more than rebuilding for another.
inline constexpr uint32_t plugin_interface_version = 3;

}  // namespace ulna

/// Makes a shared library a plug-in. `describe` is a function that returns its `ulna::BackendInfo`.
#define ULNA_PLUGIN(describe)                                              \
  extern "C" ULNA_API uint32_t ulna_plugin_version() {                     \
    return ulna::plugin_interface_version;                                 \
  }                                                                        \
  extern "C" ULNA_API void ulna_plugin_describe(ulna::BackendInfo* info) { \
    *info = (describe)();                                                  \
  }
