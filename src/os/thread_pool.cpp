#include "os/thread_pool.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <utility>

#include <pthread.h>
#include <sched.h>

#include "os/float_mode.hpp"
#include "os/machine.hpp"
#include "os/processor.hpp"

namespace ulna {
namespace {

using Task = FunctionRef<void(int64_t, int)>;
constexpr size_t cache_line = 64;

// Waking a sleeper costs as much as a small step, so a worker stays awake across the serial
// stretches of one run. It must not stay awake between a camera's frames.
constexpr std::chrono::microseconds spin_time{200};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__) || defined(__arm__)
  asm volatile("yield");
#endif
}

/// Spins until `ready()`, or gives up after `spin_time`.
template <class Predicate>
bool spin_until(Predicate ready) {
  std::chrono::steady_clock::time_point deadline{};
  for (;;) {
    for (int i = 0; i < 128; ++i) {
      if (ready()) return true;
      relax();
    }
    const auto now = std::chrono::steady_clock::now();
    if (deadline == decltype(deadline){}) deadline = now + spin_time;
    if (now > deadline) return false;
  }
}

/// One call of `parallel_for`. Each thread starts on its own share of the indices, so that it meets
/// the rows that it wrote in the step before, and then helps with the others' shares.
class Job {
 public:
  Job(const Context& context, int threads, int64_t count, Task task)
      : context_(context), task_(task), threads_(threads) {
    for (int i = 0; i < threads; ++i) {
      shares_[i].next = count * i / threads;
      shares_[i].end = count * (i + 1) / threads;
    }
  }

  /// Stops early if no more than `leave` tasks are waiting. The caller's thread must leave none.
  void work(int worker, int64_t leave) noexcept {
    for (int i = 0; i < threads_; ++i) {
      Share& share = shares_[(worker + i) % threads_];
      const std::atomic_ref next(share.next);
      while (next.load(std::memory_order_relaxed) < share.end) {
        if (leave > 0 && waiting() <= leave) return;
        if (context_.is_cancelled()) return;
        const int64_t index = next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end) task_(index, worker);
      }
    }
  }

  const Context& context() const { return context_; }
  int threads() const { return threads_; }

 private:
  struct alignas(cache_line) Share {
    int64_t next;
    int64_t end;
  };

  int64_t waiting() {
    int64_t tasks = 0;
    for (Share& share : std::span(shares_).first(threads_)) {
      const int64_t next = std::atomic_ref(share.next).load(std::memory_order_relaxed);
      tasks += std::max<int64_t>(share.end - next, 0);
    }
    return tasks;
  }

  const Context& context_;
  Task task_;
  int threads_;
  std::array<Share, max_threads> shares_;
};

/// A thread, and the mailbox through which one caller at a time recruits it.
class alignas(cache_line) Worker {
 public:
  bool offer(Job& job, int index) {
    uint32_t expected = idle;
    if (!state_.compare_exchange_strong(expected, reserved)) return false;
    job_ = &job;
    index_ = index;
    state_ = offered;
    if (asleep_ && asleep_.exchange(0) != 0) asleep_.notify_one();
    return true;
  }

  /// Takes the offer back if the thread never turned up, so that an absent one stalls nothing.
  void dismiss() {
    uint32_t expected = offered;
    if (!state_.compare_exchange_strong(expected, reserved)) {
      const auto finished = [&] { return state_.load(std::memory_order_acquire) == reserved; };
      if (!spin_until(finished)) {
        // Only the caller's thread can find out that the work is to stop.
        for (; !finished(); std::this_thread::yield()) job_->context().is_cancelled();
      }
    }
    state_.store(idle, std::memory_order_release);
  }

  [[noreturn]] void serve(const Processor& processor) {
    const FloatMode mode(Denormals::flush);
    const bool uneven = processor.has_little_cores();
    for (;;) {
      if (!spin_until([&] { return state_.load(std::memory_order_relaxed) == offered; })) sleep();
      uint32_t expected = offered;
      if (!state_.compare_exchange_strong(expected, working)) continue;
      job_->work(index_, uneven ? processor.tasks_to_leave(sched_getcpu(), job_->threads()) : 0);
      state_.store(reserved, std::memory_order_release);
    }
  }

 private:
  static constexpr uint32_t idle = 0;
  static constexpr uint32_t reserved = 1;
  static constexpr uint32_t offered = 2;
  static constexpr uint32_t working = 3;

  void sleep() {
    asleep_ = 1;
    // The offer that wakes it may be gone by then, but more steps are on the way.
    if (state_ != offered) asleep_.wait(1);
    asleep_ = 0;
  }

  std::atomic<uint32_t> state_{idle};
  std::atomic<int> asleep_{0};
  Job* job_ = nullptr;
  int index_ = 0;
};

class ThreadPool;

/// Never destroyed: its threads are detached. A forked child has none of them, and starts anew.
constinit std::atomic<ThreadPool*> process_pool = nullptr;

[[gnu::constructor]] void forget_pool_on_fork() {
  pthread_atfork(nullptr, nullptr, [] { process_pool = nullptr; });
}

class ThreadPool {
 public:
  static ThreadPool& instance() {
    ThreadPool* pool = process_pool;
    if (pool != nullptr) return *pool;
    auto made = std::make_unique<ThreadPool>();
    return process_pool.compare_exchange_strong(pool, made.get()) ? *made.release() : *pool;
  }

  void distribute(const Context& context, int threads, int64_t count, Task task) {
    Job job(context, threads, count, task);
    std::array<Worker*, max_threads> recruits;
    int recruited = 0;
    // Callers share the workers, and never start more than there are cores unless one asks to.
    const int limit = std::max(threads, cores_) - 1;
    for (int i = 0; i < limit && recruited < threads - 1; ++i) {
      if (i >= started_.load(std::memory_order_acquire) && !start(i)) break;
      if (workers_[i].offer(job, recruited + 1)) recruits[recruited++] = &workers_[i];
    }
    job.work(0, 0);
    for (int i = 0; i < recruited; ++i) recruits[i]->dismiss();
  }

 private:
  /// False if the system has no thread to give. The caller then does more of the work itself.
  bool start(int index) {
    const std::scoped_lock lock(mutex_);
    if (index < started_) return true;
    // Signals are the application's, so the thread inherits a full mask.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = true;
    try {
      std::thread([this, index, cores = Processor::of_this_thread()] {
        workers_[index].serve(cores);
      }).detach();
      started_ = index + 1;
    } catch (const std::exception&) {
      started = false;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return started;
  }

  std::array<Worker, max_threads - 1> workers_;
  std::atomic<int> started_{0};
  int cores_ = available_threads();
  std::mutex mutex_;
};

constinit thread_local ThreadUse* innermost_use = nullptr;

}  // namespace

ThreadUse::ThreadUse(bool is_alone)
    : outer_(std::exchange(innermost_use, this)), is_alone_(is_alone) {}

ThreadUse::~ThreadUse() {
  innermost_use = outer_;
}

int ThreadUse::allow(int threads) {
  ThreadUse* const use = innermost_use;
  if (use == nullptr) return threads;
  use->widest_ = std::max(use->widest_, threads);
  return use->is_alone_ ? 1 : threads;
}

void parallel_for(const Context& context, int threads, int64_t count, Task task) {
  threads = static_cast<int>(std::min<int64_t>({threads, count, max_threads}));
  if (threads > 1 && ThreadUse::allow(threads) > 1) {
    ThreadPool::instance().distribute(context, threads, count, task);
    context.check_cancelled();
    return;
  }
  for (int64_t index = 0; index < count; ++index) {
    task(index, 0);
    context.check_cancelled();
  }
}

}  // namespace ulna
