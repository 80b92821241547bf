#pragma once

#include <cstdint>

#include <ulna/backend/context.hpp>

#include "base/function_ref.hpp"

namespace ulna {

/// The most threads that one piece of work can use.
inline constexpr int max_threads = 64;

/// Calls `task(index, worker)` once for each index below `count`, on up to `threads` threads of
/// the process's one pool. The caller is worker 0, and no two threads are the same worker at once,
/// so `worker` can choose scratch memory. Tasks must not throw. Once warm, this doesn't allocate.
/// If `context` is cancelled, this throws when the tasks that have begun are done. A long task asks
/// `is_cancelled` now and then, and if so just returns.
void parallel_for(const Context& context, int threads, int64_t count,
                  FunctionRef<void(int64_t index, int worker)> task);

/// Watches the calling thread's calls of `parallel_for` while it lives, and may have that thread do
/// all their tasks.
class ThreadUse {
 public:
  explicit ThreadUse(bool is_alone);
  ThreadUse(const ThreadUse&) = delete;
  ThreadUse& operator=(const ThreadUse&) = delete;
  ~ThreadUse();

  /// The most threads that any call has had work for.
  int widest() const { return widest_; }
  /// Notes a call that has work for `threads`, and says how many it may use.
  static int allow(int threads);

 private:
  ThreadUse* outer_;
  bool is_alone_;
  int widest_ = 1;
};

}  // namespace ulna
