#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ulna/backend/context.hpp>
#include <ulna/backend/planner.hpp>
#include <ulna/backend/tensor_handle.hpp>
#include <ulna/export.hpp>
#include <ulna/options.hpp>

namespace ulna {

/// A source of one kind of memory, host or device. Several threads may call it at once.
class ULNA_API Allocator {
 public:
  virtual ~Allocator() = default;

  /// A buffer that is freed with its last owner, which the allocator outlives. For host memory the
  /// pointer is its address; for a device, anything that the back end's handles understand.
  /// Throws or returns null if there isn't enough.
  virtual std::shared_ptr<void> allocate(size_t bytes, size_t alignment) = 0;
  /// The most that one buffer can hold. An arena that would be larger is planned as blobs instead.
  virtual size_t largest_buffer() const { return SIZE_MAX; }
};

/// The default allocator of host memory.
ULNA_API std::shared_ptr<Allocator> host_allocator();

/// Lends arenas to memory groups. It makes another only when all are in use, so it holds one for
/// each run that has been under way at once. An arena grows to the largest that it has served, and
/// is freed if that is far more than recent runs need. Thread-safe, and never waits.
class ULNA_API MemoryPool {
 public:
  MemoryPool() = default;
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool();

  size_t reserved_bytes() const;
  size_t arena_count() const;
  /// Frees the arenas that are not in use: all of them, or those that came from `allocator`.
  void trim(const Allocator* allocator = nullptr);

 private:
  friend class MemoryGroup;
  struct Arena;
  Arena& claim(const std::shared_ptr<Allocator>& allocator, Arena* preferred);
  /// Notes what a run needs of the arena that it has claimed, and frees those that have long been
  /// too large.
  void note_need(const Context& context, Arena& claimed, size_t bytes);

  std::atomic<Arena*> arenas_ = nullptr;
  std::atomic<uint64_t> runs_ = 0;
};

/// Where one kind of memory comes from, and how it is shared out.
struct MemoryManager {
  /// What reports call this memory.
  std::string name = "host";
  std::shared_ptr<Allocator> allocator = host_allocator();
  /// Of every offset in a buffer. A power of two.
  size_t alignment = 64;
  MemoryStrategy strategy = MemoryStrategy::offsets;
  std::shared_ptr<MemoryPool> pool = std::make_shared<MemoryPool>();
};

/// Tensors that share one arena, which they have only while the group is acquired. Call `manage`
/// on each handle before its first use and `allocate` after its last, in the order of execution.
/// The group notes these lifetimes, and gives each handle an offset or a blob from them alone.
/// One thread uses a group at a time, and its handles must last as long as it is used.
class ULNA_API MemoryGroup {
 public:
  struct Mapping {
    TensorHandle* handle = nullptr;
    Placement placement{};
    size_t bytes = 0;
  };

  explicit MemoryGroup(MemoryManager manager = {});
  MemoryGroup(const MemoryGroup&) = delete;
  MemoryGroup& operator=(const MemoryGroup&) = delete;
  ~MemoryGroup();

  /// Sets the clock by which lifetimes are noted, so that they can be read as numbers of steps.
  /// Left to itself, it ticks whenever a lifetime begins after another has ended.
  void advance_to(int time);

  /// Takes an arena from the pool and binds every handle to its place. With the same arena as last
  /// time, this is two atomic operations.
  void acquire(const Context& context = {});
  /// Gives the arena back. The handles' memory must not be touched until the next `acquire`.
  void release() noexcept;

  /// Where each handle goes, in the order in which they were managed. Like `plan` and `acquire`,
  /// this runs the planner if need be, and throws if a lifetime has not ended.
  std::span<const Mapping> mappings();
  const MemoryPlan& plan();
  /// In the same order.
  std::span<const Lifetime> lifetimes() const { return lifetimes_; }

  const MemoryManager& manager() const { return manager_; }

 private:
  friend class TensorHandle;
  size_t begin_lifetime(TensorHandle& handle);
  void end_lifetime(size_t index);
  void bind_to(const Context& context, MemoryPool::Arena& arena);

  MemoryManager manager_;
  std::vector<Mapping> mappings_;
  std::vector<Lifetime> lifetimes_;
  int time_ = 0;
  /// Whether a lifetime has ended at `time_`, so that the next must begin later.
  bool ending_ = false;
  bool planned_ = false;
  MemoryPlan plan_;
  size_t bytes_ = 0;

  bool acquired_ = false;
  /// The arena that the handles are bound to, and how often its buffers had changed by then.
  MemoryPool::Arena* arena_ = nullptr;
  uint64_t generation_ = 0;
};

/// Holds a group's memory until the scope ends, however it ends.
class MemoryGroupScope {
 public:
  explicit MemoryGroupScope(MemoryGroup& group) : group_(group) { group_.acquire(); }
  MemoryGroupScope(const MemoryGroupScope&) = delete;
  MemoryGroupScope& operator=(const MemoryGroupScope&) = delete;
  ~MemoryGroupScope() { group_.release(); }

 private:
  MemoryGroup& group_;
};

}  // namespace ulna
