#include "generation/folder_files.hpp"

#include "base/fail.hpp"

namespace ulna {

bool FolderFiles::has(const std::filesystem::path& path) const {
  if (saved_) return saved_->package.files.contains(name_of(path));
  std::error_code unreadable;
  return std::filesystem::exists(std::filesystem::symlink_status(path, unreadable));
}

std::shared_ptr<const ModelFile> FolderFiles::read(const std::filesystem::path& path,
                                                   int64_t most_bytes) const {
  const auto check_size = [&](int64_t size) {
    check_model(size <= most_bytes, "{}: this is too large to be a configuration", path.string());
  };
  if (saved_) {
    const std::shared_ptr<const ModelFile>& file = saved_->package.files.at(name_of(path));
    check_size(std::ssize(file->bytes()));
    return file;
  }
  InputFile file(path);
  check_size(file.stamp().size);
  return ModelFile::read(std::move(file), CacheFolder());
}

Model FolderFiles::load(const std::filesystem::path& path, const LoadOptions& options) const {
  return saved_ ? saved_->load(name_of(path), options) : Model::load(path, options);
}

}  // namespace ulna
