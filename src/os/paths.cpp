#include "os/paths.hpp"

#include <cerrno>
#include <deque>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "base/parse.hpp"

namespace ulna {
namespace {

namespace fs = std::filesystem;

constexpr const char* own_descriptors = "/proc/self/fd";

std::string identity_of(const struct stat& status) {
  return text("{}:{}", status.st_dev, status.st_ino);
}

}  // namespace

fs::path follow_links(const fs::path& path) {
  int links_left = 40;
  fs::path place;
  for (std::deque<fs::path> parts(path.begin(), path.end()); !parts.empty();) {
    const fs::path part = std::move(parts.front());
    parts.pop_front();
    if (part == "." || (part.empty() && !parts.empty())) continue;
    const bool goes_back = part == ".." && !place.empty() && place.filename() != "..";
    place = goes_back ? place.parent_path() : place / part;

    std::error_code no_link;
    const fs::path link = fs::read_symlink(place, no_link);
    if (no_link || (parts.empty() && descriptor_named(place))) continue;
    if (links_left-- == 0) fail_to_write(path, std::generic_category().message(ELOOP));
    place = place.parent_path();
    parts.insert(parts.begin(), link.begin(), link.end());
  }
  return place.empty() ? "." : place;
}

std::optional<int> descriptor_named(const fs::path& path) {
  std::error_code error;
  if (!fs::equivalent(path.parent_path() / ".", own_descriptors, error)) return std::nullopt;
  return parse_number<int>(path.filename().native());
}

fs::path name_of_descriptor(int descriptor) {
  return text("{}/{}", own_descriptors, descriptor);
}

std::string file_identity(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? identity_of(status) : "";
}

std::string standard_output_identity() {
  struct stat status{};
  return fstat(STDOUT_FILENO, &status) == 0 ? identity_of(status) : "";
}

std::error_code write_denial(const fs::path& path) {
  const bool allowed = faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
  return {allowed ? 0 : errno, std::generic_category()};
}

void fail_to_write(const fs::path& path, const std::string& reason) {
  fail(ErrorKind::io, "can't write {}: {}; choose another place", quote(path.string()), reason);
}

}  // namespace ulna
