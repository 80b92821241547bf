#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

#include <ulna/backend/context.hpp>

// A forked child has only the thread that forked. It never finds these locks held by another.

namespace ulna {

/// For a few instructions' work, which `fork` waits for. Many share one real mutex, so nothing may
/// lock a second while it holds one, or run a destructor that does.
class BriefMutex {
 public:
  BriefMutex();

  void lock() { mutex_->lock(); }
  void unlock() { mutex_->unlock(); }

 private:
  std::mutex* mutex_;
};

/// For work that may be endless, such as a run. A child takes it over from whoever held it, so that
/// work must leave no shared data half changed. Waiting for it can be cancelled.
class LongMutex {
 public:
  LongMutex();

  /// Throws if this thread already holds it, as from a callback.
  [[nodiscard]] std::unique_lock<LongMutex> lock(const Context& context);
  void unlock();

 private:
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> owner_;
  /// How many forks had led to this process when `mutex_` was made.
  std::atomic<uint32_t> generation_;
  BriefMutex renewal_;
};

}  // namespace ulna
