#pragma once

#include <cstddef>
#include <deque>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "os/draft_file.hpp"

namespace ulna::cli {

/// The whole of a file or pipe. Throws, naming it, if it can't be read or is empty or too large.
std::string read_file(const std::string& path, size_t most_bytes = size_t{1} << 30);

/// A .npy file in `folder` for each tensor, with a name that is like its own, but safe and unique.
std::vector<std::filesystem::path> array_paths(const std::filesystem::path& folder,
                                               const std::vector<std::string>& names);

/// New files, none of which takes its name until all have been written in full. Each path should
/// have been claimed from `Destinations`.
class FileBatch {
 public:
  /// Makes the folder if need be.
  void add(const std::filesystem::path& path, std::string_view content);
  void commit();

 private:
  std::deque<DraftFile> drafts_;
};

}  // namespace ulna::cli
