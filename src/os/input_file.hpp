#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "os/descriptor.hpp"
#include "os/pages.hpp"

namespace ulna {

/// Which file this is, and when it last changed, in nanoseconds.
struct FileStamp {
  /// Nothing unless `path` itself is a regular file.
  static std::optional<FileStamp> of(const std::filesystem::path& path);

  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified = 0;
  /// Unlike `modified`, this can't be set back.
  int64_t changed = 0;
};

/// A regular file that is open for reading. It stays the same file if its name is given to another.
class InputFile {
 public:
  /// Throws `io`, naming the file and the cause.
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  /// These are as they were when the file was opened.
  const FileStamp& stamp() const { return stamp_; }
  std::filesystem::perms permissions() const { return permissions_; }

  /// Whether its size or its date has changed since.
  bool was_written() const;
  /// Fills `bytes` from `offset` on, or says false if the file ends first.
  bool read(size_t offset, std::span<std::byte> bytes) const;
  /// Only for a file that nobody writes into: the bytes change with it, and those past a new end
  /// raise SIGBUS. The buffer holds no descriptor.
  Buffer map() const;

 private:
  [[noreturn]] void fail_from_errno() const;

  std::filesystem::path path_;
  Descriptor descriptor_;
  FileStamp stamp_;
  std::filesystem::perms permissions_{};
};

}  // namespace ulna
