#include "os/shared_library.hpp"

#include <cstring>

#include <dlfcn.h>
#include <link.h>

#include "base/fail.hpp"
#include "os/input_file.hpp"

// The linker gives this name to the header of the binary that it is making.
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) this_binary asm("__ehdr_start");

namespace ulna {
namespace {

template <class Record>
Record read_record(std::span<const std::byte> file, size_t offset) {
  check_argument(offset <= file.size() && sizeof(Record) <= file.size() - offset,
                 "it is cut short; copy or build it again");
  Record record{};
  std::memcpy(&record, file.data() + offset, sizeof record);
  return record;
}

}  // namespace

bool SharedLibrary::may_export(const std::filesystem::path& path, std::string_view symbol) {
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
  return content.find(symbol) != std::string_view::npos;
}

SharedLibrary::SharedLibrary(const std::filesystem::path& path)
    : handle_(dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL), dlclose) {
  if (!handle_) fail(ErrorKind::io, "{}", dlerror());
}

void* SharedLibrary::find(const char* symbol) const {
  return dlsym(handle_.get(), symbol);
}

void SharedLibrary::keep_loaded() {
  handle_.get_deleter() = [](void* /*handle*/) { return 0; };
}

void* system_function(const char* library, const char* name) {
  void* const handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  return handle != nullptr ? dlsym(handle, name) : nullptr;
}

std::filesystem::path own_folder() {
  Dl_info binary{};
  if (dladdr(&this_binary, &binary) == 0) return {};
  std::error_code error;
  return std::filesystem::absolute(binary.dli_fname, error).parent_path();
}

// The binary's notes include its build id.
Key own_build_key() {
  const auto* start = reinterpret_cast<const std::byte*>(&this_binary);
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(start + this_binary.e_phoff);
  Key key;
  for (const ElfW(Phdr) & segment : std::span(segments, this_binary.e_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    key = key.with(std::span(start + segment.p_offset, segment.p_filesz));
  }
  return key;
}

}  // namespace ulna
