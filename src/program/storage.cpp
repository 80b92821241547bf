#include "program/storage.hpp"

#include <algorithm>
#include <bit>

#include <ulna/backend/buffer.hpp>

#include "os/pages.hpp"

namespace ulna {
namespace {

constexpr uint64_t runs_kept_idle = 32;
/// Plans and arenas can't have the pool's memory back, so it takes little of what they could use.
constexpr size_t idle_share_of_room = 16;

}  // namespace

Storage::Storage(const Context& context, size_t size) {
  context.require_room(size);
  // A large result would otherwise take a fault for each small page.
  block_ = new Block{allocate_lasting_bytes(size), context.charge(size), size, size, 1};
}

bool Storage::grow(size_t from, size_t to) const {
  if (block_ == nullptr || block_->used != from || block_->capacity < to) return false;
  block_->used = to;
  return true;
}

std::shared_ptr<const void> Storage::give_away() const {
  if (block_ == nullptr || std::exchange(block_->given_away, true)) return nullptr;
  return block_->memory;
}

void Storage::give_back(Block* block) noexcept {
  StoragePool* const pool = block->pool;
  if (pool == nullptr || block->given_away ||
      pool->idle_bytes_ + block->capacity > pool->most_idle_bytes_) {
    delete block;
    return;
  }
  block->last_run = pool->run_;
  block->next = std::exchange(pool->idle_[std::countr_zero(block->capacity)], block);
  pool->idle_bytes_ += block->capacity;
}

void StoragePool::begin_run(const Context& context) {
  most_idle_bytes_ = (context.room_left() + idle_bytes_) / idle_share_of_room;
  if (++run_ % runs_kept_idle == 0) free_older_than(run_ - runs_kept_idle);
}

Storage StoragePool::allocate(const Context& context, size_t size) {
  if (size > most_idle_bytes_ / 2) return {context, size};
  const size_t capacity = std::bit_ceil(std::max(size, buffer_alignment));
  Storage::Block*& idle = idle_[std::countr_zero(capacity)];
  if (idle != nullptr) {
    idle_bytes_ -= capacity;
    idle->used = size;
    return Storage(std::exchange(idle, idle->next));
  }
  if (capacity > context.room_left()) {
    free_older_than(UINT64_MAX);
    return {context, size};
  }
  Storage storage(context, capacity);
  storage.block_->used = size;
  storage.block_->pool = this;
  return storage;
}

void StoragePool::free_older_than(uint64_t run) noexcept {
  for (Storage::Block*& list : idle_) {
    // The latest comes first.
    Storage::Block** stale = &list;
    while (*stale != nullptr && (*stale)->last_run >= run) stale = &(*stale)->next;
    while (*stale != nullptr) {
      idle_bytes_ -= (*stale)->capacity;
      delete std::exchange(*stale, (*stale)->next);
    }
  }
}

}  // namespace ulna
