#include "os/file_copy.hpp"

#include <algorithm>

#include <sys/mman.h>

#include "base/arithmetic.hpp"
#include "base/checksum.hpp"
#include "base/fail.hpp"
#include "os/machine.hpp"
#include "os/pages.hpp"

namespace ulna {
namespace {

/// `MADV_POPULATE_WRITE`, which older headers lack.
constexpr int populate_for_writing = 23;
constexpr size_t block_bytes = 4096;
/// So many are hashed while they are still in the processor's cache.
constexpr size_t blocks_per_read = 64;

void hash_blocks(FileCopy::Bytes bytes, std::vector<uint64_t>& hashes) {
  for (size_t start = 0; start < bytes.size(); start += block_bytes) {
    hashes.push_back(
        Checksum::of(bytes.subspan(start, std::min(block_bytes, bytes.size() - start))));
  }
}

size_t size_in_memory(const InputFile& file) {
  const auto size = static_cast<uint64_t>(file.stamp().size);
  if (!is_addressable(size))
    fail_unaddressable(quote(file.path().string()), static_cast<double>(size));
  if (size > available_memory()) {
    fail(ErrorKind::out_of_memory, "{} has {} bytes, but this process may hold only {}",
         quote(file.path().string()), size, available_memory());
  }
  return static_cast<size_t>(size);
}

}  // namespace

FileCopy::FileCopy(InputFile file)
    : size_(size_in_memory(file)),
      pages_(allocate_pages(size_)),
      blocks_((size_ + block_bytes - 1) / block_bytes) {
  hashes_.reserve(blocks_.size());
  bool whole = true;
  for (size_t first = 0; whole && first < blocks_.size(); first += blocks_per_read) {
    const std::span<std::byte> memory = memory_of({first, first + blocks_per_read});
    // One call in place of a fault for each page. An older kernel just refuses it.
    madvise(memory.data(), memory.size(), populate_for_writing);
    whole = file.read(first * block_bytes, memory);
    hash_blocks(memory, hashes_);
  }
  if (!whole || file.was_written()) {
    fail(ErrorKind::io, "{} changed while it was being read; load it again once it is whole",
         quote(file.path().string()));
  }
  digest_ = Checksum::of(std::as_bytes(std::span(hashes_)));
  if (size_ >= least_dropped) file_ = std::move(file);
}

uint64_t FileCopy::digest_of(Bytes bytes) {
  std::vector<uint64_t> hashes;
  hash_blocks(bytes, hashes);
  return Checksum::of(std::as_bytes(std::span(hashes)));
}

FileCopy::BlockRange FileCopy::blocks_under(Bytes range) const {
  const auto start = static_cast<size_t>(range.data() - pages_.get());
  return {start / block_bytes, (start + range.size() + block_bytes - 1) / block_bytes};
}

std::span<std::byte> FileCopy::memory_of(BlockRange blocks) const {
  return {pages_.get() + blocks.first * block_bytes,
          pages_.get() + std::min(blocks.end * block_bytes, size_)};
}

template <class Test>
FileCopy::BlockRange FileCopy::find_blocks(BlockRange bounds, Test test) const {
  size_t first = bounds.first;
  while (first < bounds.end && !test(blocks_[first])) ++first;
  size_t end = first;
  while (end < bounds.end && test(blocks_[end])) ++end;
  return {first, end};
}

int FileCopy::pin(const Context& context, Bytes range) {
  const BlockRange blocks = blocks_under(range);
  bool whole = true;
  int read_backs = 0;
  {
    const std::scoped_lock lock(mutex_);
    for (size_t i = blocks.first; i < blocks.end; ++i) {
      ++blocks_[i].pins;
      whole = whole && !blocks_[i].dropped;
      read_backs = std::max<int>(read_backs, blocks_[i].read_backs);
    }
  }
  try {
    if (!whole) restore(context, blocks);
  } catch (...) {
    unpin(range, false);
    throw;
  }
  return whole ? read_backs : read_backs + 1;
}

void FileCopy::restore(const Context& context, BlockRange bounds) {
  const auto restoring = restoring_.lock(context);
  const auto next_gap = [&](size_t from) {
    const std::scoped_lock lock(mutex_);
    return find_blocks({from, std::min(from + blocks_per_read, bounds.end)},
                       [](const Block& block) { return block.dropped; });
  };
  std::vector<uint64_t> found;
  for (BlockRange gap = next_gap(bounds.first); gap.first < bounds.end; gap = next_gap(gap.end)) {
    context.check_cancelled();
    const std::span<std::byte> memory = memory_of(gap);
    const bool whole = file_.value().read(gap.first * block_bytes, memory);
    found.clear();
    hash_blocks(memory, found);
    if (!whole || !std::equal(found.begin(), found.end(), &hashes_[gap.first])) {
      fail(ErrorKind::io,
           "this needs weights from {} again, but that file has been overwritten; load it again, "
           "and replace live models by renaming a new file over them",
           quote(file_->path().string()));
    }
    const std::scoped_lock lock(mutex_);
    for (size_t i = gap.first; i < gap.end; ++i) {
      blocks_[i].dropped = false;
      if (blocks_[i].read_backs < UINT8_MAX) ++blocks_[i].read_backs;
    }
  }
}

void FileCopy::unpin(Bytes range, bool drop) noexcept {
  const BlockRange blocks = blocks_under(range);
  drop = drop && range.size() >= least_dropped && file_ && !file_->was_written();
  const std::scoped_lock lock(mutex_);
  for (size_t i = blocks.first; i < blocks.end; ++i) --blocks_[i].pins;
  if (!drop) return;

  // The blocks at the ends may hold parts of its neighbours.
  const auto next_idle = [&](size_t from) {
    return find_blocks({from, blocks.end - 1}, [](const Block& block) { return block.pins == 0; });
  };
  for (BlockRange idle = next_idle(blocks.first + 1); idle.first < idle.end;
       idle = next_idle(idle.end)) {
    for (size_t i = idle.first; i < idle.end; ++i) blocks_[i].dropped = true;
    release_pages(memory_of(idle));
  }
}

}  // namespace ulna
