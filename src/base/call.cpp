#include "base/call.hpp"

#include <ctime>
#include <utility>

#include "base/fail.hpp"
#include "base/machine.hpp"

namespace ulna {
namespace {

thread_local Call* innermost = nullptr;

/// Each thread counts from a start of its own, so that calls share no counter.
uint64_t next_number() {
  static std::atomic<uint64_t> threads = 0;
  thread_local uint64_t number = 0;
  if (number == 0) number = ++threads << 32;
  return ++number;
}

/// Good to a few milliseconds, and far cheaper to read than the standard clocks.
std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

Terms::Terms(const Options& options)
    : budget(std::make_shared<MemoryBudget>(options.memory_limit > 0 ? options.memory_limit
                                                                     : available_memory())),
      should_stop(options.should_stop) {}

Call::Call(const Terms& terms, const std::atomic<uint64_t>* cancellations)
    : terms_(terms),
      cancellations_(cancellations),
      cancellations_before_(cancellations != nullptr ? cancellations->load() : 0),
      number_(next_number()),
      outer_(std::exchange(innermost, this)) {
  if (terms.should_stop) next_question_ = coarse_time() + patience;
}

Call::~Call() {
  innermost = outer_;
}

Call* Call::current() {
  return innermost;
}

bool Call::is_cancelled() noexcept {
  cancelled_ = cancelled_ ||
               (cancellations_ != nullptr &&
                cancellations_->load(std::memory_order_relaxed) != cancellations_before_) ||
               is_asked_to_stop() || (outer_ != nullptr && outer_->is_cancelled());
  return cancelled_;
}

bool Call::is_asked_to_stop() {
  if (!terms_.should_stop || coarse_time() < next_question_) return false;
  // A kernel may be under way, and its mode is not for the caller's code.
  const FloatMode mode(Denormals::keep);
  // It may run a model itself, and so come back here.
  next_question_ = std::chrono::nanoseconds::max();
  const bool stop = terms_.should_stop();
  next_question_ = coarse_time() + patience;
  return stop;
}

bool is_cancelled() noexcept {
  return innermost != nullptr && innermost->is_cancelled();
}

void check_cancelled() {
  if (is_cancelled()) fail(ErrorKind::cancelled, "the work was cancelled");
}

}  // namespace ulna
