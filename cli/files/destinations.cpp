#include "files/destinations.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <optional>

#include <sys/stat.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "base/parse.hpp"
#include "terminal.hpp"

namespace ulna::cli {
namespace {

namespace fs = std::filesystem;
using Status = struct stat;

[[noreturn]] void refuse(const fs::path& path, const std::string& reason) {
  fail(ErrorKind::io, "can't write {}: {}; choose another place", quote(path.string()), reason);
}

std::optional<Status> status_of(const fs::path& path) {
  Status status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

std::string key_of(const Status& status) {
  return text("{}:{}", status.st_dev, status.st_ino);
}

/// Where `path` will lead once its folders have been made. Unlike `weakly_canonical`, this follows
/// a link to what isn't there yet, and one that comes after `new/..`.
fs::path resolved(const fs::path& path, int& links_left) {
  fs::path place;
  for (const fs::path& part : fs::absolute(path)) {
    if (part == "..") place = place.parent_path();
    if (part == ".." || part == "." || part.empty()) continue;
    place /= part;
    if (std::error_code absent; !fs::is_symlink(place, absent)) continue;
    if (links_left-- == 0) refuse(path, std::strerror(ELOOP));
    place = resolved(place.parent_path() / fs::read_symlink(place), links_left);
  }
  return place;
}

fs::path resolved(const fs::path& path) {
  int links_left = 40;
  return resolved(path, links_left);
}

void check_can_make(const fs::path& path, const fs::path& target) {
  fs::path folder = target.parent_path();
  while (!status_of(folder)) folder = folder.parent_path();
  if (!fs::is_directory(folder)) refuse(path, text("{} is not a folder", quote(folder.string())));
  if (access(folder.c_str(), W_OK) != 0) refuse(path, std::strerror(errno));
}

void check_can_replace(const fs::path& path, const fs::path& target, FileKind kind) {
  std::ifstream file(target, std::ios::binary);
  if (!file || access(target.c_str(), W_OK) != 0) refuse(path, std::strerror(errno));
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

bool is_standard_output(const Status& status) {
  Status output{};
  return fstat(STDOUT_FILENO, &output) == 0 && key_of(output) == key_of(status);
}

}  // namespace

void Destinations::protect(const fs::path& path) {
  if (const std::optional<Status> status = status_of(path)) read_.emplace(key_of(*status), path);
}

void Destinations::claim(const fs::path& path, FileKind kind) {
  if (!path.has_filename()) refuse(path, "that names no file");
  const fs::path target = resolved(path);
  // The system's links to open pipes, such as /dev/stdout, lead to no name.
  std::optional<Status> status = status_of(path);
  if (!status) status = status_of(target);
  // A terminal or /dev/null keeps nothing that could be lost.
  if (status && S_ISCHR(status->st_mode)) return;

  const std::string key = status ? key_of(*status) : target.string();
  if (const auto read = read_.find(key); read != read_.end()) {
    refuse(path, read->second == path
                     ? "the command reads it"
                     : text("the command reads it, as {}", quote(read->second.string())));
  }
  if (const auto [other, fresh] = written_.emplace(key, path); !fresh) {
    refuse(path, text("another output goes there, as {}", quote(other->second.string())));
  }

  if (!status) return check_can_make(path, target);
  if (S_ISDIR(status->st_mode)) refuse(path, "it is a folder");
  if (is_standard_output(*status)) divert_printing();
  if (S_ISREG(status->st_mode) ? status->st_size > 0 : S_ISBLK(status->st_mode)) {
    check_can_replace(path, target, kind);
  }
}

std::vector<fs::path> numbered_files(const fs::path& folder, std::string_view prefix,
                                     std::string_view extension) {
  std::error_code absent;
  std::vector<fs::path> paths;
  for (const auto& entry : fs::directory_iterator(resolved(folder / "."), absent)) {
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
