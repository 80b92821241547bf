#include <algorithm>
#include <utility>

#include <ulna/backend/context.hpp>
#include <ulna/backend/memory.hpp>

#include "base/fail.hpp"
#include "memory/allocation.hpp"

namespace ulna {
namespace {

constexpr int not_ended = -1;

/// An arena is freed once this many runs have each found it far too large. Making it again then
/// costs less than the run that needs it.
constexpr uint64_t recent_runs = 32;

bool is_far_larger(size_t held, size_t needed) {
  constexpr size_t least_saved = size_t{16} << 20;
  return held / 4 > needed && held - needed >= least_saved;
}

}  // namespace

/// Arenas stay in their pool's list until it is destroyed, so that walking it needs no lock.
struct MemoryPool::Arena {
  struct Buffer {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
    size_t alignment = 0;
    Charge charge{};
  };

  bool try_claim() {
    return !busy.load(std::memory_order_relaxed) && !busy.exchange(true, std::memory_order_acquire);
  }
  void release() { busy.store(false, std::memory_order_release); }

  /// Claims the arena if it is free and has the memory of `wanted`, or none if that is null.
  bool try_claim(const Allocator* wanted) {
    if (kind.load(std::memory_order_relaxed) != wanted || !try_claim()) return false;
    if (allocator.get() == wanted) return true;
    release();
    return false;
  }

  /// Frees the buffers. Later ones come from `source`.
  void reset(std::shared_ptr<Allocator> source) {
    buffers.clear();
    bytes = 0;
    ++generation;
    kind = source.get();
    allocator = std::move(source);
  }

  void grow_to(const Context& context, std::span<const size_t> sizes, size_t alignment) {
    if (buffers.size() < sizes.size()) buffers.resize(sizes.size());
    for (size_t i = 0; i < sizes.size(); ++i) {
      Buffer& buffer = buffers[i];
      if (buffer.bytes >= sizes[i] && buffer.alignment >= alignment) continue;
      Buffer larger{{}, std::max(buffer.bytes, sizes[i]), std::max(buffer.alignment, alignment)};
      // The old buffer goes first, so that the two never count against the limit together.
      ++generation;
      bytes -= buffer.bytes;
      buffer = {};
      larger.memory = allocate_or_fail(context, *allocator, larger.bytes, larger.alignment);
      larger.charge = context.charge(larger.bytes);
      bytes += larger.bytes;
      buffer = std::move(larger);
    }
  }

  // Any thread may read these.
  Arena* next = nullptr;
  std::atomic<bool> busy = true;
  std::atomic<const Allocator*> kind = nullptr;
  std::atomic<size_t> bytes = 0;

  // These belong to whoever has claimed the arena.
  std::shared_ptr<Allocator> allocator;
  std::vector<Buffer> buffers;
  uint64_t generation = 0;
  /// The call that last had it, and the pool's last run that made good use of it.
  uint64_t call = 0;
  uint64_t needed_at = 0;
};

MemoryPool::~MemoryPool() {
  for (Arena* arena = arenas_; arena;) delete std::exchange(arena, arena->next);
}

size_t MemoryPool::reserved_bytes() const {
  size_t total = 0;
  for (const Arena* arena = arenas_; arena; arena = arena->next) total += arena->bytes;
  return total;
}

size_t MemoryPool::arena_count() const {
  size_t count = 0;
  for (const Arena* arena = arenas_; arena; arena = arena->next) count += arena->kind != nullptr;
  return count;
}

void MemoryPool::trim(const Allocator* allocator) {
  for (Arena* arena = arenas_; arena; arena = arena->next) {
    if (!(allocator ? arena->try_claim(allocator) : arena->try_claim())) continue;
    arena->reset(nullptr);
    arena->release();
  }
}

MemoryPool::Arena& MemoryPool::claim(const std::shared_ptr<Allocator>& allocator,
                                     Arena* preferred) {
  if (preferred && preferred->try_claim(allocator.get())) return *preferred;
  for (Arena* arena = arenas_; arena; arena = arena->next) {
    if (arena->try_claim(allocator.get())) return *arena;
  }
  Arena* arena = arenas_;
  while (arena && !arena->try_claim(nullptr)) arena = arena->next;
  if (!arena) {
    arena = new Arena;
    arena->next = arenas_;
    while (!arenas_.compare_exchange_weak(arena->next, arena)) {
    }
  }
  arena->reset(allocator);
  return *arena;
}

void MemoryPool::note_need(const Context& context, Arena& claimed, size_t bytes) {
  // The stages of a program, and the passes of its loops, are one run.
  const uint64_t call = context.call_number();
  const bool is_new_run = call == 0 || std::exchange(claimed.call, call) != call;
  const uint64_t run = is_new_run ? ++runs_ : runs_.load();
  if (!is_far_larger(claimed.bytes, bytes)) claimed.needed_at = run;
  if (!is_new_run || run % recent_runs != 0) return;

  const auto is_stale = [&](const Arena& arena) { return arena.needed_at + recent_runs < run; };
  if (is_stale(claimed)) claimed.reset(claimed.allocator);
  for (Arena* arena = arenas_; arena; arena = arena->next) {
    if (!is_far_larger(arena->bytes, bytes) || !arena->try_claim(claimed.allocator.get())) continue;
    if (is_stale(*arena)) arena->reset(nullptr);
    arena->release();
  }
}

MemoryGroup::MemoryGroup(MemoryManager manager) : manager_(std::move(manager)) {
  check_argument(manager_.allocator && manager_.pool,
                 "memory manager {} needs an allocator and a pool", quote(manager_.name));
}

MemoryGroup::~MemoryGroup() {
  release();
}

void MemoryGroup::acquire(const Context& context) {
  check_argument(!acquired_, "the memory group is already acquired; release it first");
  if (!planned_) plan();
  if (!mappings_.empty()) {
    MemoryPool::Arena& arena = manager_.pool->claim(manager_.allocator, arena_);
    manager_.pool->note_need(context, arena, bytes_);
    if (&arena != arena_ || arena.generation != generation_) bind_to(context, arena);
  }
  acquired_ = true;
}

void MemoryGroup::release() noexcept {
  if (acquired_ && arena_) arena_->release();
  acquired_ = false;
}

void MemoryGroup::bind_to(const Context& context, MemoryPool::Arena& arena) {
  arena_ = nullptr;
  try {
    arena.grow_to(context, plan_.buffers, manager_.alignment);
    for (const auto& [handle, placement, bytes] : mappings_) {
      handle->bind({arena.buffers[placement.buffer].memory.get(), placement.offset, bytes});
    }
  } catch (...) {
    arena.release();
    throw;
  }
  arena_ = &arena;
  generation_ = arena.generation;
}

std::span<const MemoryGroup::Mapping> MemoryGroup::mappings() {
  plan();
  return mappings_;
}

const MemoryPlan& MemoryGroup::plan() {
  if (planned_) return plan_;
  for (size_t i = 0; i < lifetimes_.size(); ++i) {
    if (lifetimes_[i].last != not_ended) continue;
    fail(ErrorKind::invalid_argument,
         "the lifetime of {} has not ended; call allocate() on it after its last use",
         mappings_[i].handle->info());
  }
  plan_ = plan_memory(lifetimes_, manager_.strategy, manager_.alignment);
  if (manager_.strategy == MemoryStrategy::offsets &&
      plan_.total_bytes() > manager_.allocator->largest_buffer()) {
    plan_ = plan_memory(lifetimes_, MemoryStrategy::blobs, manager_.alignment);
  }
  validate_memory_plan(lifetimes_, plan_, manager_.alignment);
  for (size_t i = 0; i < mappings_.size(); ++i) mappings_[i].placement = plan_.placements[i];
  bytes_ = plan_.total_bytes();
  planned_ = true;
  return plan_;
}

void MemoryGroup::advance_to(int time) {
  if (time <= time_) return;
  time_ = time;
  ending_ = false;
}

size_t MemoryGroup::begin_lifetime(TensorHandle& handle) {
  check_argument(!acquired_, "the memory group is acquired; release it before adding to it");
  if (ending_) advance_to(time_ + 1);
  const size_t bytes = handle.storage_bytes();
  mappings_.push_back({.handle = &handle, .bytes = bytes});
  lifetimes_.push_back({bytes, time_, not_ended});
  planned_ = false;
  arena_ = nullptr;
  return mappings_.size() - 1;
}

void MemoryGroup::end_lifetime(size_t index) {
  if (lifetimes_[index].last != not_ended) {
    fail(ErrorKind::invalid_argument, "the lifetime of {} has already ended; call allocate() once",
         mappings_[index].handle->info());
  }
  lifetimes_[index].last = time_;
  ending_ = true;
}

}  // namespace ulna
