#include "os/input_file.hpp"

#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"

namespace ulna {
namespace {

FileStamp stamp_of(const struct stat& status) {
  const auto count = [](timespec time) {
    return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec;
  };
  return {status.st_dev, status.st_ino, status.st_size, count(status.st_mtim),
          count(status.st_ctim)};
}

}  // namespace

std::optional<FileStamp> FileStamp::of(const std::filesystem::path& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return stamp_of(status);
}

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  if (path_.empty()) fail(ErrorKind::io, "the model's path is empty; give the path of a file");
  // O_NONBLOCK keeps a named pipe from hanging here; it is refused below.
  descriptor_ = Descriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!descriptor_ || fstat(descriptor_.get(), &status) != 0) fail_from_errno();
  if (S_ISDIR(status.st_mode)) {
    fail(ErrorKind::io, "{}: this is a directory; give the model file inside it", path_.string());
  }
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorKind::io, "{}: this is a pipe or device; save the model to a file", path_.string());
  }
  stamp_ = stamp_of(status);
  permissions_ = static_cast<std::filesystem::perms>(status.st_mode & ACCESSPERMS);
}

bool InputFile::was_written() const {
  struct stat status{};
  if (fstat(descriptor_.get(), &status) != 0) return true;
  const FileStamp now = stamp_of(status);
  return now.size != stamp_.size || now.modified != stamp_.modified;
}

bool InputFile::read(size_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        pread(descriptor_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count == 0) return false;
    if (count < 0) {
      if (errno != EINTR) fail_from_errno();
      continue;
    }
    offset += count;
    bytes = bytes.subspan(count);
  }
  return true;
}

Buffer InputFile::map() const {
  const size_t size = to_size(stamp_.size);
  if (size == 0) return {};
  void* pages = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_.get(), 0);
  if (pages == MAP_FAILED) fail_from_errno();
  return {{static_cast<const std::byte*>(pages), size},
          std::shared_ptr<void>(pages, [size](void* at) { munmap(at, size); })};
}

void InputFile::fail_from_errno() const {
  const std::string cause = std::generic_category().message(errno);
  fail(ErrorKind::io, "{}: {}; check the path and its permissions", path_.string(), cause);
}

}  // namespace ulna
