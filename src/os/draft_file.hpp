#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "os/descriptor.hpp"

namespace ulna {

/// A file that takes its name only once it is whole, and otherwise leaves nothing behind. Several
/// processes may write the same one, and the last wins. Failures throw `io`.
///
/// A file that it replaces keeps its mode and owner, and a link to it stays a link. A pipe or a
/// device is written to as the bytes come.
class DraftFile {
 public:
  /// Makes the folder too, if need be. A new file gets no more than `permissions`.
  explicit DraftFile(std::filesystem::path path,
                     std::filesystem::perms permissions = std::filesystem::perms::all);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  void append(std::span<const std::byte> bytes);
  /// Waits for the disk, so that a loss of power leaves the old file or the whole new one.
  void sync();
  /// Ends the writing, so that all that can still fail is the change of name.
  void close();
  void commit();

  /// Removes the drafts in `folder` whose writers were killed.
  static void remove_abandoned(const std::filesystem::path& folder);

 private:
  void open_draft(mode_t mode);
  void check(bool succeeded) const;

  std::filesystem::path path_;
  /// Where `path_` leads. Empty for a pipe or a device.
  std::filesystem::path target_;
  /// Empty while the draft has no name, so that the system frees it if this process is killed.
  std::filesystem::path draft_;
  Descriptor descriptor_;
};

}  // namespace ulna
