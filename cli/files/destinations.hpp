#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "files/file_kind.hpp"

namespace ulna::cli {

/// Where a command may write. It asks before it does any work, so a refusal costs nothing.
class Destinations {
 public:
  /// Notes a file that the command reads.
  void protect(const std::filesystem::path& path);
  /// Throws if `path` is, by any name, a file that is read or already claimed, or if it holds
  /// anything but an earlier file of this `kind`, or mere text under that kind's extension.
  void claim(const std::filesystem::path& path, FileKind kind);

 private:
  /// By a key that every name of one file shares.
  std::map<std::string, std::filesystem::path> read_;
  std::map<std::string, std::filesystem::path> written_;
};

/// The files in `folder` whose names have a number between `prefix` and `extension`, in order of
/// name.
std::vector<std::filesystem::path> numbered_files(const std::filesystem::path& folder,
                                                  std::string_view prefix,
                                                  std::string_view extension);

}  // namespace ulna::cli
