#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "session/loading.hpp"

namespace ulna {

/// The files of a language model's folder. In a saved one, a path goes on below the `.ulna` file.
class FolderFiles {
 public:
  FolderFiles() = default;
  explicit FolderFiles(OpenPackage saved)
      : saved_(std::make_shared<const OpenPackage>(std::move(saved))) {}

  /// Null for a folder on the disk.
  const OpenPackage* saved() const { return saved_.get(); }
  bool has(const std::filesystem::path& path) const;
  /// Refuses a file of more than `most_bytes`.
  std::shared_ptr<const ModelFile> read(const std::filesystem::path& path,
                                        int64_t most_bytes) const;
  Model load(const std::filesystem::path& path, const LoadOptions& options) const;

 private:
  std::string name_of(const std::filesystem::path& path) const {
    return path.lexically_relative(saved_->name).string();
  }

  std::shared_ptr<const OpenPackage> saved_;
};

}  // namespace ulna
