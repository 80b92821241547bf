#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include <ulna/backend/context.hpp>
#include <ulna/options.hpp>

#include "base/fail.hpp"
#include "os/float_mode.hpp"

namespace ulna {

/// What the calls of one session are held to.
struct CallLimits {
  explicit CallLimits(const Options& options);

  std::shared_ptr<MemoryBudget> budget;
  std::function<bool()> should_stop;
};

/// A call into the library. While it lives, its thread is in the standard floating-point mode.
class Call final : Cancellation {
 public:
  /// How long work goes on before `should_stop` is asked, and then between questions.
  static constexpr std::chrono::milliseconds patience{10};

  /// The call is cancelled once `cancellations` changes. Both must outlive it.
  explicit Call(const CallLimits& limits, const std::atomic<uint64_t>* cancellations = nullptr);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() = default;

  const Context& context() const { return context_; }

 private:
  bool is_requested() noexcept override;
  bool is_asked_to_stop();

  const CallLimits& limits_;
  const std::atomic<uint64_t>* cancellations_;
  uint64_t cancellations_before_;
  /// Only this thread may ask `should_stop`. The pool's learn the answer from `cancelled_`.
  std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::nanoseconds next_question_{};
  std::atomic<bool> cancelled_ = false;
  Context context_;
  FloatMode float_mode_{Denormals::keep};
};

/// Does `work(context)` as a call under `options`, and names the model in any error.
template <class Work>
auto call_on(const std::string& model_name, const Options& options, const Work& work) try {
  const CallLimits limits(options);
  Call call(limits);
  return work(call.context());
} catch (...) {
  rethrow_at(model_name);
}

}  // namespace ulna
