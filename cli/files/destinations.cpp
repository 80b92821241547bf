#include "files/destinations.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/fail.hpp"
#include "base/parse.hpp"
#include "os/paths.hpp"
#include "terminal.hpp"

namespace ulna::cli {
namespace {

namespace fs = std::filesystem;

void check_can_make(const fs::path& path, const fs::path& target) {
  fs::path folder = target.parent_path();
  while (file_identity(folder).empty()) folder = folder.parent_path();
  if (!fs::is_directory(folder))
    fail_to_write(path, text("{} is not a folder", quote(folder.string())));
  if (const std::error_code denial = write_denial(folder)) fail_to_write(path, denial.message());
}

void check_can_replace(const fs::path& path, const fs::path& target, FileKind kind) {
  std::ifstream file(target, std::ios::binary);
  if (!file) fail_to_write(path, std::strerror(errno));
  if (const std::error_code denial = write_denial(target)) fail_to_write(path, denial.message());
  std::string start(4096, '\0');
  start.resize(file.read(start.data(), std::ssize(start)).gcount());
  const FileKind found = kind_of(start);
  if (start.empty() || found == kind) return;
  // Its name says what it is for, and its content doesn't say otherwise.
  if (found == FileKind::other_text && target.extension() == extension_of(kind)) return;
  fail(ErrorKind::io,
       "can't write {}: it holds {}, which {} would replace; choose another name, or delete the "
       "file first",
       quote(path.string()), describe(found), describe(kind));
}

}  // namespace

void Destinations::protect(const fs::path& path) {
  if (std::string key = file_identity(path); !key.empty()) read_.emplace(std::move(key), path);
}

void Destinations::claim(const fs::path& path, FileKind kind) {
  if (!path.has_filename()) fail_to_write(path, "that names no file");
  // The system's links to open pipes lead to no name, so what is there is taken as it stands.
  const fs::path target = file_identity(path).empty() ? follow_links(fs::absolute(path)) : path;
  std::error_code absent;
  const fs::file_status status = fs::status(target, absent);
  // A terminal or /dev/null keeps nothing that could be lost.
  if (fs::is_character_file(status)) return;

  const std::string key = fs::exists(status) ? file_identity(target) : target.string();
  if (const auto read = read_.find(key); read != read_.end()) {
    fail_to_write(path, read->second == path
                            ? "the command reads it"
                            : text("the command reads it, as {}", quote(read->second.string())));
  }
  if (const auto [other, fresh] = written_.emplace(key, path); !fresh) {
    fail_to_write(path, text("another output goes there, as {}", quote(other->second.string())));
  }

  if (!fs::exists(status)) return check_can_make(path, target);
  if (fs::is_directory(status)) fail_to_write(path, "it is a folder");
  if (key == standard_output_identity()) divert_printing();
  if (fs::is_regular_file(status) ? fs::file_size(target) > 0 : fs::is_block_file(status)) {
    check_can_replace(path, fs::weakly_canonical(target), kind);
  }
}

std::vector<fs::path> numbered_files(const fs::path& folder, std::string_view prefix,
                                     std::string_view extension) {
  std::error_code absent;
  std::vector<fs::path> paths;
  for (const auto& entry : fs::directory_iterator(follow_links(folder / "."), absent)) {
    const std::string stem = entry.path().stem();
    if (entry.path().extension() == extension && stem.starts_with(prefix) &&
        parse_number<size_t>(std::string_view(stem).substr(prefix.size()))) {
      paths.push_back(folder / entry.path().filename());
    }
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace ulna::cli
