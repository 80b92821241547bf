#include "os/draft_file.hpp"

#include <cerrno>
#include <cstdio>
#include <optional>
#include <random>
#include <utility>

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/text.hpp"
#include "os/paths.hpp"

namespace ulna {
namespace {

namespace fs = std::filesystem;

constexpr const char* draft_pattern = ".ulna-[0-9]*-????????";

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

fs::path name_beside(const fs::path& target) {
  // Processes in different containers can have the same id.
  return folder_of(target) / text(".ulna-{}-{:08x}", getpid(), std::random_device()());
}

/// Only root may give a file away, and a group that can't be kept must not pass on its rights. On
/// a file system that has no owners or modes, there is nothing to keep.
void inherit(int descriptor, const struct stat& old) {
  const bool same_group = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                          fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  fchmod(descriptor, old.st_mode & (same_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

}  // namespace

DraftFile::DraftFile(fs::path path, fs::perms permissions) : path_(std::move(path)) {
  const fs::path target = follow_links(path_);
  if (const std::optional<int> own = descriptor_named(target)) {
    descriptor_ = Descriptor(fcntl(*own, F_DUPFD_CLOEXEC, 0));
    check(static_cast<bool>(descriptor_));
    return;
  }
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  check(exists || errno == ENOENT);
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = Descriptor(open(path_.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
    check(static_cast<bool>(descriptor_));
    return;
  }

  // Renaming would pass over a file's protection from writing.
  if (const std::error_code denial = write_denial(target); exists && denial) {
    fail_to_write(path_, denial.message());
  }
  target_ = target;
  open_draft(exists ? S_IRUSR | S_IWUSR : DEFFILEMODE & static_cast<mode_t>(permissions));
  if (exists) inherit(descriptor_.get(), old);
}

void DraftFile::open_draft(mode_t mode) {
  const fs::path folder = folder_of(target_);
  std::error_code error;
  fs::create_directories(folder, error);
  // The path as it was given may pass through others, as `new/../file` does.
  if (!error) fs::create_directories(folder_of(path_), error);
  if (error) fail_to_write(path_, error.message());
  // A file with no name can be given one only through /proc, and not every file system has them.
  if (fs::exists(name_of_descriptor(0).parent_path(), error)) {
    descriptor_ = Descriptor(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  }
  if (!descriptor_) {
    draft_ = name_beside(target_);
    descriptor_ = Descriptor(open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
  }
  check(static_cast<bool>(descriptor_));
  // The lock shows that the writer is alive.
  flock(descriptor_.get(), LOCK_EX | LOCK_NB);
}

DraftFile::~DraftFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void DraftFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_.get(), bytes.data(), bytes.size());
    check(written >= 0 || errno == EINTR);
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void DraftFile::sync() {
  check(target_.empty() || fsync(descriptor_.get()) == 0);
}

void DraftFile::close() {
  if (!descriptor_) return;
  if (!target_.empty() && draft_.empty()) {
    const fs::path unnamed = name_of_descriptor(descriptor_.get());
    fs::path name = name_beside(target_);
    check(linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0);
    draft_ = std::move(name);
  }
  check(::close(descriptor_.release()) == 0);
}

void DraftFile::commit() {
  // A second descriptor keeps the lock until the draft has its final name.
  const Descriptor locked(descriptor_ ? fcntl(descriptor_.get(), F_DUPFD_CLOEXEC, 0) : -1);
  close();
  check(target_.empty() || std::rename(draft_.c_str(), target_.c_str()) == 0);
  draft_.clear();
}

void DraftFile::remove_abandoned(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    if (fnmatch(draft_pattern, path.filename().c_str(), 0) != 0) continue;
    const Descriptor draft(open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (draft && flock(draft.get(), LOCK_EX | LOCK_NB) == 0) unlink(path.c_str());
  }
}

void DraftFile::check(bool succeeded) const {
  if (!succeeded) fail_to_write(path_, std::generic_category().message(errno));
}

}  // namespace ulna
