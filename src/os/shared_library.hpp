#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include <ulna/backend/key.hpp>

namespace ulna {

/// A library that is loaded while the program runs.
class SharedLibrary {
 public:
  /// Whether the library at `path` may export `symbol`, judged without running any of its code.
  /// Throws if the file is no library for this processor, or is cut short, which crashes a loader.
  static bool may_export(const std::filesystem::path& path, std::string_view symbol);

  /// Runs its constructors, and never searches for a namesake. Throws `io`.
  explicit SharedLibrary(const std::filesystem::path& path);

  /// Null if it exports no such symbol.
  void* find(const char* symbol) const;
  /// Leaves it loaded for as long as the process lives.
  void keep_loaded();

 private:
  std::unique_ptr<void, int (*)(void*)> handle_;
};

/// A function of one of the system's libraries, which then stays loaded. Null if either is missing.
void* system_function(const char* library, const char* name);

/// The folder of the binary that holds this code, or empty. Ask as it loads, because its name may
/// be relative to the working folder.
std::filesystem::path own_folder();

/// Tells that binary from any other build of it.
Key own_build_key();

}  // namespace ulna
