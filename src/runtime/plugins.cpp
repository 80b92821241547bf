#include "runtime/plugins.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <set>

#include <dlfcn.h>
#include <link.h>

#include <ulna/backend/plugin.hpp>

#include "base/fail.hpp"
#include "os/input_file.hpp"

namespace ulna {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view version_symbol = "ulna_plugin_version";
constexpr std::string_view describe_symbol = "ulna_plugin_describe";

/// Found as the library loads, because its name may be relative to the working folder.
const fs::path& bundled_folder = *new fs::path([] {
  Dl_info library{};
  std::error_code error;
  if (dladdr(&version_symbol, &library) == 0) return fs::path();
  return fs::absolute(library.dli_fname, error).parent_path() / "ulna";
}());

template <class Record>
Record read_record(std::span<const std::byte> file, size_t offset) {
  check_argument(offset <= file.size() && sizeof(Record) <= file.size() - offset,
                 "it is cut short; copy or build it again");
  Record record{};
  std::memcpy(&record, file.data() + offset, sizeof record);
  return record;
}

/// `dlopen` crashes on a truncated library, and runs the constructors of any other.
void check_looks_like_plugin(const fs::path& path) {
  const Buffer mapped = InputFile(path).map();
  const std::span<const std::byte> file = mapped.bytes;
  const std::string_view content(reinterpret_cast<const char*>(file.data()), file.size());
  check_argument(content.starts_with(ELFMAG), "it is not a shared library");
  const auto header = read_record<ElfW(Ehdr)>(file, 0);
  check_argument(header.e_ident[EI_CLASS] == (sizeof(void*) == 8 ? ELFCLASS64 : ELFCLASS32),
                 "it was built for another processor; rebuild it for this one");
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = read_record<ElfW(Phdr)>(file, header.e_phoff + i * header.e_phentsize);
    if (segment.p_filesz > 0) read_record<char>(file, segment.p_offset + segment.p_filesz - 1);
  }
  check_argument(content.find(version_symbol) != std::string_view::npos,
                 "it is not a plug-in for Ulna; one must use the ULNA_PLUGIN macro");
}

template <class Function>
Function* find_symbol(void* library, std::string_view name) {
  void* const symbol = dlsym(library, std::string(name).c_str());
  check_argument(symbol != nullptr,
                 "it doesn't export {}; a plug-in must use the ULNA_PLUGIN macro", name);
  return reinterpret_cast<Function*>(symbol);
}

BackendInfo open_plugin(const fs::path& path) {
  check_looks_like_plugin(path);
  // An absolute path keeps dlopen from searching for a namesake.
  std::unique_ptr<void, int (*)(void*)> library(
      dlopen(fs::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL), dlclose);
  if (!library) fail(ErrorKind::io, "{}", dlerror());

  const uint32_t version = find_symbol<uint32_t()>(library.get(), version_symbol)();
  check_argument(version == plugin_interface_version,
                 "it was built for plug-in interface {}, but this library has {}; rebuild it "
                 "against this release",
                 version, plugin_interface_version);
  BackendInfo info;
  find_symbol<void(BackendInfo*)>(library.release(), describe_symbol)(&info);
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

std::vector<fs::path> with_environment(std::vector<fs::path> paths) {
  const char* const variable = secure_getenv("ULNA_BACKEND_PATH");
  for (std::string_view rest = variable ? variable : ""; !rest.empty();) {
    const size_t end = std::min(rest.find(':'), rest.size());
    // An empty entry must not mean the working folder, which anyone may have written to.
    if (end > 0) paths.emplace_back(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return paths;
}

/// Those that ship with Ulna are in a folder beside the library, and come last.
std::vector<fs::path> with_bundled(std::vector<fs::path> paths) {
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
  for (const fs::path& path : with_bundled(with_environment(paths))) {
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
