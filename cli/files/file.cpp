#include "files/file.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <set>

#include "base/fail.hpp"

namespace ulna::cli {
namespace {

/// Tensors' names hold slashes and anything else. Some file systems ignore case.
std::string unique_file_name(const std::string& name, std::set<std::string>& taken) {
  constexpr size_t longest_stem = 120;
  std::string stem = name.substr(0, longest_stem);
  const auto is_unsafe = [](unsigned char c) {
    return std::isalnum(c) == 0 && c != '-' && c != '.';
  };
  std::ranges::replace_if(stem, is_unsafe, '_');
  if (stem.empty() || stem[0] == '.' || stem[0] == '-') stem.insert(0, "_");
  for (int copy = 1;; ++copy) {
    const std::string file = copy == 1 ? text("{}.npy", stem) : text("{}_{}.npy", stem, copy);
    std::string folded = file;
    for (char& c : folded) c = static_cast<char>(std::tolower(c));
    if (taken.insert(folded).second) return file;
  }
}

}  // namespace

std::string read_file(const std::string& path, size_t most_bytes) {
  const auto check_size = [&](uint64_t bytes) {
    check_argument(bytes <= most_bytes,
                   "{}: the command line reads such files up to {}; use the Python package", path,
                   bytes_text(most_bytes));
  };
  if (path.empty()) fail(ErrorKind::io, "a file's name is empty; give the path of a file");
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    fail(ErrorKind::io, "{}: this is a directory; give a file inside it", path);
  }
  std::string content;
  // A pipe has no size.
  if (const uint64_t size = std::filesystem::file_size(path, error); !error) {
    check_size(size);
    content.reserve(size);
  }

  std::ifstream file(path, std::ios::binary);
  for (std::array<char, 1 << 16> block{}; file;) {
    const auto count = static_cast<size_t>(file.read(block.data(), block.size()).gcount());
    check_size(content.size() + count);
    content.append(block.data(), count);
  }
  if (!file.eof()) {
    fail(ErrorKind::io, "{}: {}; check the path and its permissions", path, std::strerror(errno));
  }
  check_argument(!content.empty(), "{}: the file is empty; save or download it again", path);
  check_argument(!content.starts_with("version https://git-lfs"),
                 "{}: this is a Git LFS pointer; fetch the real file with `git lfs pull`", path);
  return content;
}

std::vector<std::filesystem::path> array_paths(const std::filesystem::path& folder,
                                               const std::vector<std::string>& names) {
  std::set<std::string> taken;
  std::vector<std::filesystem::path> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) paths.push_back(folder / unique_file_name(name, taken));
  return paths;
}

void FileBatch::add(const std::filesystem::path& path, std::string_view content) {
  DraftFile& draft = drafts_.emplace_back(path);
  draft.append(std::as_bytes(std::span(content)));
  draft.close();
}

void FileBatch::commit() {
  for (DraftFile& draft : drafts_) draft.commit();
}

}  // namespace ulna::cli
