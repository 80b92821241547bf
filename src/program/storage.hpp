#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include <ulna/backend/context.hpp>

namespace ulna {

class StoragePool;

/// Memory for a tensor that outlives a stage. Copies share it, and the last gives it back to its
/// pool. They must all stay on the thread that uses the pool.
class Storage {
 public:
  Storage() = default;
  /// Of just this size, and from no pool.
  Storage(const Context& context, size_t size);
  Storage(const Storage& other) noexcept : Storage(other.block_) {}
  Storage(Storage&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Storage& operator=(Storage other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Storage() {
    if (block_ != nullptr && --block_->users == 0) give_back(block_);
  }

  explicit operator bool() const { return block_ != nullptr; }
  std::byte* data() const { return block_->memory.get(); }

  /// Makes the part in use `to` bytes long, if it is now `from` and there is room.
  bool grow(size_t from, size_t to) const;
  /// An owner that keeps the memory from being used again. Only the first call gives one.
  std::shared_ptr<const void> give_away() const;

 private:
  friend class StoragePool;

  struct Block {
    std::shared_ptr<std::byte> memory;
    /// Ends with the run, though the caller may keep the memory.
    Charge charge;
    size_t capacity = 0;
    size_t used = 0;
    size_t users = 0;
    bool given_away = false;
    StoragePool* pool = nullptr;
    // While it is idle.
    Block* next = nullptr;
    uint64_t last_run = 0;
  };

  explicit Storage(Block* block) noexcept : block_(block) {
    if (block_ != nullptr) ++block_->users;
  }
  static void give_back(Block* block) noexcept;

  Block* block_ = nullptr;
};

/// Keeps memory from one pass of a loop to the next, and from run to run, so that stages hand their
/// results on without allocating. It must outlive the storage that it gives.
class StoragePool {
 public:
  StoragePool() = default;
  StoragePool(const StoragePool&) = delete;
  StoragePool& operator=(const StoragePool&) = delete;
  ~StoragePool() { free_older_than(UINT64_MAX); }

  /// Frees what recent runs haven't needed, and decides how much this one may leave idle.
  void begin_run(const Context& context);
  Storage allocate(const Context& context, size_t size);

 private:
  friend class Storage;

  void free_older_than(uint64_t run) noexcept;

  /// A list for each power of two.
  std::array<Storage::Block*, 64> idle_{};
  size_t idle_bytes_ = 0;
  size_t most_idle_bytes_ = 0;
  uint64_t run_ = 0;
};

}  // namespace ulna
