#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include <ulna/backend/key.hpp>

#include "base/function_ref.hpp"
#include "os/input_file.hpp"

namespace ulna {

/// Files that spare a later process some work. None is needed, so one that is missing, damaged or
/// can't be written is no error. Several processes may use a folder at once.
class CacheFolder {
 public:
  /// With an empty path it keeps nothing. `trim` holds it to `limit` bytes.
  explicit CacheFolder(std::filesystem::path path = {}, uint64_t limit = UINT64_MAX)
      : path_(std::move(path)), limit_(limit) {}

  explicit operator bool() const { return !path_.empty(); }
  const std::filesystem::path& path() const { return path_; }
  /// The same folder, where what is written can be read only by those whom `permissions` allow.
  CacheFolder as_private_as(std::filesystem::perms permissions) const;

  /// Checks every byte. No bytes come back unless they are those written under this key.
  Buffer read(const Key& key) const;
  void write(const Key& key, std::span<const std::byte> content) const;

  // The same for entries so large that checking them at each load would take most of its time.

  Buffer read_large(const Key& key) const;
  void write_large(const Key& key, std::span<const std::byte> content) const;

  /// What `digest` gives for the file that has `stamp`. It is asked once, until the file changes.
  Key digest_of(const FileStamp& stamp, FunctionRef<Key()> digest) const;

  /// Removes the entries that were used longest ago, until the rest are within the limit. Those who
  /// have one mapped keep it. Files that aren't entries are never touched.
  void trim() const noexcept;

 private:
  std::filesystem::path entry(const Key& key) const;
  Buffer map(const Key& key, bool remembers_check) const;

  std::filesystem::path path_;
  uint64_t limit_;
  std::filesystem::perms permissions_ = std::filesystem::perms::all;
};

}  // namespace ulna
