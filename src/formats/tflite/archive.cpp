#include "formats/tflite/archive.hpp"

#include <array>
#include <cstdio>

#include <ulna/backend/context.hpp>

#include "base/fail.hpp"

namespace ulna::tflite {
namespace {

/// minizip reads through stdio, and hands its "file name" to the function that opens the stream.
unzFile open_archive(const ArchiveSource& source) {
  if (const auto* path = std::get_if<std::filesystem::path>(&source))
    return unzOpen64(path->c_str());
  const auto file = std::get<std::span<const std::byte>>(source);
  zlib_filefunc64_def functions{};
  fill_fopen64_filefunc(&functions);
  functions.zopen64_file = [](void*, const void* name, int) -> void* {
    const auto& bytes = *static_cast<const std::span<const std::byte>*>(name);
    return fmemopen(const_cast<std::byte*>(bytes.data()), bytes.size(), "rb");
  };
  return unzOpen2_64(&file, &functions);
}

void check_archive(bool intact) {
  check_model(intact, "the archive that ends the file is missing, cut short or damaged");
}

}  // namespace

Archive::Archive(const ArchiveSource& source) : zip_(open_archive(source), unzClose) {
  check_archive(zip_ != nullptr);
  for (int status = unzGoToFirstFile(zip_.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip_.get())) {
    std::array<char, 1024> name{};
    check_archive(status == UNZ_OK &&
                  unzGetCurrentFileInfo64(zip_.get(), nullptr, name.data(), name.size() - 1,
                                          nullptr, 0, nullptr, 0) == UNZ_OK);
    // As in other readers, a member that was added again replaces the earlier one.
    unzGetFilePos64(zip_.get(), &members_[name.data()]);
  }
}

std::vector<std::string> Archive::names() const {
  std::vector<std::string> names;
  names.reserve(members_.size());
  for (const auto& [name, place] : members_) names.push_back(name);
  return names;
}

std::string Archive::read(const std::string& name, size_t most_bytes) {
  const auto member = members_.find(name);
  check_model(member != members_.end(), "the archive that ends the file doesn't have it");
  unz_file_info64 info{};
  check_archive(unzGoToFilePos64(zip_.get(), &member->second) == UNZ_OK &&
                unzGetCurrentFileInfo64(zip_.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0) ==
                    UNZ_OK);
  // minizip would hand over a bzip2 member as it is stored, unchecked.
  constexpr uLong stored = 0;
  constexpr uLong encrypted = 1;
  check_model((info.compression_method == stored || info.compression_method == Z_DEFLATED) &&
                  (info.flag & encrypted) == 0,
              "it is encrypted, or compressed by a method other than deflate");
  check_model(info.uncompressed_size <= most_bytes, "it unpacks to {}, and the limit is {}",
              bytes_text(info.uncompressed_size), bytes_text(most_bytes));
  // Deflate adds little to what it can't shrink, so the work is bounded by the result too.
  check_archive(info.compressed_size <= 2 * info.uncompressed_size + 64);

  Context().require_room(info.uncompressed_size);
  std::string content(info.uncompressed_size, '\0');
  check_archive(unzOpenCurrentFile(zip_.get()) == UNZ_OK);
  const int count = unzReadCurrentFile(zip_.get(), content.data(), content.size());
  const bool matches = unzCloseCurrentFile(zip_.get()) == UNZ_OK;
  check_model(matches && count == std::ssize(content), "it doesn't match its checksum");
  return content;
}

}  // namespace ulna::tflite
