#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <ulna/backend/backend.hpp>

namespace ulna {

/// A back end, or a library that was meant to be one.
struct KnownBackend {
  BackendInfo info{};
  /// Empty unless it is a plug-in.
  std::filesystem::path library{};
  /// Why it didn't load, or empty.
  std::string problem{};
};

/// Opens each library in `paths` and then `ULNA_BACKEND_PATH`, once. A folder stands for the `.so`
/// files in it. Those that load stay loaded, because nothing tells when their objects are all gone.
std::vector<KnownBackend> load_plugins(const std::vector<std::filesystem::path>& paths);

}  // namespace ulna
