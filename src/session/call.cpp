#include "session/call.hpp"

#include <algorithm>

#include "memory/budget.hpp"
#include "os/machine.hpp"

namespace ulna {
namespace {

size_t limit_of(const Options& options) {
  if (options.memory_limit == 0) return available_memory();
  return static_cast<size_t>(std::min<uint64_t>(options.memory_limit, SIZE_MAX));
}

}  // namespace

CallLimits::CallLimits(const Options& options)
    : budget(std::make_shared<MemoryBudget>(limit_of(options))), should_stop(options.should_stop) {}

Call::Call(const CallLimits& limits, const std::atomic<uint64_t>* cancellations)
    : limits_(limits),
      cancellations_(cancellations),
      cancellations_before_(cancellations != nullptr ? cancellations->load() : 0),
      context_(*limits.budget, *this) {
  if (limits.should_stop) next_question_ = coarse_time() + patience;
}

bool Call::is_requested() noexcept {
  if (cancelled_.load(std::memory_order_relaxed)) return true;
  const bool counted = cancellations_ != nullptr &&
                       cancellations_->load(std::memory_order_relaxed) != cancellations_before_;
  if (!counted && !is_asked_to_stop()) return false;
  cancelled_.store(true, std::memory_order_relaxed);
  return true;
}

bool Call::is_asked_to_stop() {
  if (!limits_.should_stop || std::this_thread::get_id() != caller_) return false;
  if (coarse_time() < next_question_) return false;
  // A kernel may be under way, and its mode is not for the caller's code.
  const FloatMode mode(Denormals::keep);
  const bool stop = limits_.should_stop();
  next_question_ = coarse_time() + patience;
  return stop;
}

}  // namespace ulna
