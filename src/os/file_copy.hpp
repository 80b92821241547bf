#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "os/fork.hpp"
#include "os/input_file.hpp"

namespace ulna {

/// A file's content in this process's own memory, which nothing that happens to the file can
/// change. Parts may be dropped to save memory. If one is wanted again it is read back, and checked
/// against the hashes that were taken at first. Thread-safe.
class FileCopy {
 public:
  using Bytes = std::span<const std::byte>;

  /// No shorter range is ever dropped.
  static constexpr size_t least_dropped = size_t{64} << 10;

  explicit FileCopy(InputFile file);

  /// What `digest` would be for a file of these bytes.
  static uint64_t digest_of(Bytes bytes);
  /// A hash of the content, which is the same in every release.
  uint64_t digest() const { return digest_; }

  /// Parts that are dropped read as zeros.
  Bytes bytes() const { return {pages_.get(), size_}; }

  /// Makes `range` whole, and keeps it so until `unpin`. Throws `io` if that needs the file, and
  /// the file has changed there. Says how often the range has now been read back.
  int pin(const Context& context, Bytes range);
  /// With `drop`, this frees as much of the range as nobody else has pinned, unless the file
  /// has been written to, and so may no longer have it.
  void unpin(Bytes range, bool drop) noexcept;

 private:
  struct Block {
    uint32_t pins = 0;
    bool dropped = false;
    uint8_t read_backs = 0;
  };
  /// Blocks, from `first` up to `end`.
  struct BlockRange {
    size_t first;
    size_t end;
  };

  BlockRange blocks_under(Bytes range) const;
  std::span<std::byte> memory_of(BlockRange blocks) const;
  /// The first neighbouring blocks within `bounds` that all pass `test`. There may be none.
  template <class Test>
  BlockRange find_blocks(BlockRange bounds, Test test) const;
  void restore(const Context& context, BlockRange bounds);

  size_t size_;
  std::shared_ptr<std::byte> pages_;
  std::vector<uint64_t> hashes_;
  uint64_t digest_ = 0;
  /// Closed if nothing can be dropped.
  std::optional<InputFile> file_;

  /// Guards `blocks_`.
  BriefMutex mutex_;
  std::vector<Block> blocks_;
  LongMutex restoring_;
};

}  // namespace ulna
