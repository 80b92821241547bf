#include "runtime/plugins.hpp"

#include <algorithm>
#include <set>

#include <ulna/backend/plugin.hpp>

#include "base/fail.hpp"
#include "os/process.hpp"
#include "os/shared_library.hpp"

namespace ulna {
namespace {

namespace fs = std::filesystem;

constexpr const char* version_symbol = "ulna_plugin_version";
constexpr const char* describe_symbol = "ulna_plugin_describe";

/// Those that ship with Ulna are beside the library, whose folder must be found as it loads.
const fs::path& bundled_folder = *new fs::path(own_folder().empty() ? "" : own_folder() / "ulna");

template <class Function>
Function* find_function(const SharedLibrary& library, const char* name) {
  void* const symbol = library.find(name);
  check_argument(symbol != nullptr,
                 "it doesn't export {}; a plug-in must use the ULNA_PLUGIN macro", name);
  return reinterpret_cast<Function*>(symbol);
}

BackendInfo open_plugin(const fs::path& path) {
  check_argument(SharedLibrary::may_export(path, version_symbol),
                 "it is not a plug-in for Ulna; one must use the ULNA_PLUGIN macro");
  SharedLibrary library(path);
  const uint32_t version = find_function<uint32_t()>(library, version_symbol)();
  check_argument(version == plugin_interface_version,
                 "it was built for plug-in interface {}, but this library has {}; rebuild it "
                 "against this release",
                 version, plugin_interface_version);
  library.keep_loaded();
  BackendInfo info;
  find_function<void(BackendInfo*)>(library, describe_symbol)(&info);
  return info;
}

KnownBackend load_plugin(const fs::path& path) {
  try {
    return {open_plugin(path), path};
  } catch (const std::exception& error) {
    if (path.parent_path() != bundled_folder) return {.library = path, .problem = error.what()};
    // That is no fault of the user's. The machine lacks a library that it needs.
    const std::string reason = text("{}; install your device's driver", error.what());
    return {{.id = path.stem(),
             .unavailable_because = [reason] { return std::string(reason); },
             .make = [](const Options&, const BackendOptionValues&) { return nullptr; }},
            path};
  } catch (...) {
    return {.library = path, .problem = "it threw an unknown exception"};
  }
}

/// The caller's paths, then the environment's, and last the bundled plug-ins.
std::vector<fs::path> search_path(std::vector<fs::path> paths) {
  for (std::string_view rest = environment_variable("ULNA_BACKEND_PATH"); !rest.empty();) {
    const size_t end = std::min(rest.find(':'), rest.size());
    // An empty entry must not mean the working folder, which anyone may have written to.
    if (end > 0) paths.emplace_back(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  std::error_code error;
  if (fs::is_directory(bundled_folder, error)) paths.push_back(bundled_folder);
  return paths;
}

/// The files that `path` stands for, in order of name.
std::vector<fs::path> libraries_at(const fs::path& path, std::error_code& error) {
  if (std::error_code unreadable; !fs::is_directory(path, unreadable)) return {path};
  std::vector<fs::path> libraries;
  for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() == ".so") libraries.push_back(entry->path());
  }
  std::ranges::sort(libraries);
  return libraries;
}

}  // namespace

std::vector<KnownBackend> load_plugins(const std::vector<fs::path>& paths) {
  std::vector<KnownBackend> plugins;
  std::set<fs::path> seen;
  for (const fs::path& path : search_path(paths)) {
    std::error_code error;
    const std::vector<fs::path> libraries = libraries_at(path, error);
    if (error) plugins.push_back({.library = path, .problem = error.message()});
    for (const fs::path& library : libraries) {
      const fs::path real = fs::canonical(library, error);
      if (seen.insert(error ? library : real).second) plugins.push_back(load_plugin(library));
    }
  }
  return plugins;
}

}  // namespace ulna
