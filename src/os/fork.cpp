#include "os/fork.hpp"

#include <array>
#include <chrono>
#include <memory>

#include <pthread.h>

#include "base/fail.hpp"

namespace ulna {
namespace {

struct alignas(64) SharedMutex {
  std::mutex mutex;
};

constinit std::array<SharedMutex, 32> shared_mutexes;
constinit std::atomic<uint32_t> forks = 0;

void lock_all() {
  for (SharedMutex& shared : shared_mutexes) shared.mutex.lock();
}

void unlock_all() {
  for (SharedMutex& shared : shared_mutexes) shared.mutex.unlock();
}

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(lock_all, unlock_all, [] {
    ++forks;
    unlock_all();
  });
}

}  // namespace

BriefMutex::BriefMutex() {
  static constinit std::atomic<size_t> made = 0;
  mutex_ = &shared_mutexes[made++ % shared_mutexes.size()].mutex;
}

LongMutex::LongMutex() : generation_(forks.load()) {}

std::unique_lock<LongMutex> LongMutex::lock(const Context& context) {
  constexpr std::chrono::milliseconds between_checks{10};
  if (generation_ != forks) {
    const std::scoped_lock lock(renewal_);
    if (generation_ != forks) {
      std::construct_at(&mutex_);
      owner_ = std::thread::id();
      generation_ = forks.load();
    }
  }
  check_argument(owner_ != std::this_thread::get_id(),
                 "a callback can't use the session that is calling it; use a clone");
  for (bool locked = mutex_.try_lock(); !locked;) {
    context.check_cancelled();
    locked = mutex_.try_lock_until(std::chrono::system_clock::now() + between_checks);
  }
  owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  return {*this, std::adopt_lock};
}

void LongMutex::unlock() {
  owner_.store({}, std::memory_order_relaxed);
  mutex_.unlock();
}

}  // namespace ulna
