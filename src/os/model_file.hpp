#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>

#include <ulna/backend/context.hpp>
#include <ulna/backend/key.hpp>

#include "os/cache_folder.hpp"
#include "os/pages.hpp"

namespace ulna {

class FileCopy;

/// The content that a model's file had when it was loaded, whatever becomes of that file. It is a
/// private copy, or one in the cache, where files are never written into. Thread-safe.
class ModelFile : public std::enable_shared_from_this<ModelFile> {
 public:
  using Bytes = std::span<const std::byte>;

  /// The files that a saved model holds, by name.
  using Parts = std::map<std::string, Bytes, std::less<>>;

  struct Consumed {
    Buffer buffer;
    /// How often the range has now been read back from the file.
    int read_backs = 0;
  };

  /// With a `cache`, the file's key comes from its content, so that other processes derive the same
  /// keys from it.
  static std::shared_ptr<const ModelFile> read(InputFile file, const CacheFolder& cache);
  static std::shared_ptr<const ModelFile> copy_of(Bytes bytes,
                                                  const CacheFolder& cache = CacheFolder());

  /// What has been consumed, and isn't held, may read as zeros.
  Bytes bytes() const { return content_.bytes; }
  /// Keeps a range of `bytes` whole for as long as the buffer lives. Throws `io` if it was
  /// consumed, and the file no longer has it.
  Buffer hold(Bytes range) const;
  /// The same for a reader that keeps the range in another form, such as packed weights. Its memory
  /// is freed afterwards, so that the two forms don't add up.
  Consumed consume(const Context& context, Bytes range) const;

  /// After a pass over all of it, gives back the pages of a copy that is mapped from the cache.
  void rest() const;

  /// A range of this as a file of its own, which shares the memory.
  std::shared_ptr<const ModelFile> part(Bytes range, std::shared_ptr<const Parts> all) const;
  bool is_part() const { return whole_ != nullptr; }
  /// For a part, another one. Null if none has this name.
  std::shared_ptr<const ModelFile> neighbour(std::string_view name) const;

  /// Empty for bytes that came from memory.
  const std::filesystem::path& path() const { return path_; }
  const Key& key() const { return key_; }
  /// A hash of the content, which is the same in every release.
  uint64_t digest() const { return digest_; }
  const CacheFolder& cache() const { return cache_; }

 private:
  class Lease;

  ModelFile() = default;
  void copy(InputFile file);
  /// Maps the cache's copy, and makes that first if need be. Failing that, it keeps its own.
  void share(InputFile file);
  bool map_cached_copy();
  void name_by_content();

  std::filesystem::path path_;
  CacheFolder cache_;
  Buffer content_;
  /// Set if the content is a private copy of a file.
  std::shared_ptr<FileCopy> copy_;
  uint64_t digest_ = 0;
  Key key_ = Key::unique();
  std::shared_ptr<const ModelFile> whole_;
  std::shared_ptr<const Parts> neighbours_;
};

using NamedFiles = std::map<std::string, std::shared_ptr<const ModelFile>>;

}  // namespace ulna
