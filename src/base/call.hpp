#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <ulna/options.hpp>

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/memory_budget.hpp"

namespace ulna {

/// What the calls of one session are held to.
struct Terms {
  explicit Terms(const Options& options);

  std::shared_ptr<MemoryBudget> budget;
  std::function<bool()> should_stop;
};

/// A call into the library. While it lives, this thread's work is held to its terms, in the
/// standard floating-point mode. Calls nest when a custom operator runs another model.
class Call {
 public:
  /// How long work goes on before `should_stop` is asked, and then between questions.
  static constexpr std::chrono::milliseconds patience{10};

  /// The call is cancelled once `cancellations` changes. Both must outlive it.
  explicit Call(const Terms& terms, const std::atomic<uint64_t>* cancellations = nullptr);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// Null outside any call, as on the pool's threads.
  static Call* current();

  const std::shared_ptr<MemoryBudget>& budget() const { return terms_.budget; }
  /// Differs from that of the call before it on this thread.
  uint64_t number() const { return number_; }
  /// Once true, it stays so.
  bool is_cancelled() noexcept;

 private:
  bool is_asked_to_stop();

  const Terms& terms_;
  const std::atomic<uint64_t>* cancellations_;
  uint64_t cancellations_before_;
  std::chrono::nanoseconds next_question_{};
  bool cancelled_ = false;
  uint64_t number_;
  Call* outer_;
  FloatMode float_mode_{Denormals::keep};
};

/// Whether this thread has a call that is cancelled.
bool is_cancelled() noexcept;

/// Throws `cancelled` if this thread's call is. It takes a few nanoseconds, and belongs in any loop
/// whose time isn't bounded by the memory that it touches.
void check_cancelled();

/// Does `work` as a call under `options`, and names the model in any error.
template <class Work>
auto call_on(const std::string& model_name, const Options& options, const Work& work) {
  try {
    const Terms terms(options);
    const Call call(terms);
    return work();
  } catch (...) {
    rethrow_at(model_name);
  }
}

}  // namespace ulna
