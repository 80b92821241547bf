#include "runtime/thread_trials.hpp"

#include <algorithm>

namespace ulna {
namespace {

/// Threads surely help with more work than this, and a trial without them would be noticed.
constexpr double longest_tried = 2e-3;
/// Threads take a while to wake, and while they spin for work they may slow the caller's core.
constexpr double settling_time = 5e-4;
/// A smaller gain may be noise.
constexpr double clear_gain = 1.03;
/// A way that is this much slower is seldom worth trying again.
constexpr double clear_loss = 1.25;

}  // namespace

void ThreadTrials::record(double seconds, int threads) {
  if (is_trying() && settling_ > 0) {
    settling_ -= std::max(seconds, settling_time / shortest_wait);
    return;
  }
  std::shift_left(latest_.begin(), latest_.end(), 1);
  latest_.back() = seconds;
  if (--runs_left_ == 0) {
    usual_ = median();
    settling_ = settling_time;
    if (!is_alone_ && usual_ * threads > longest_tried) runs_left_ = shortest_wait;
  } else if (runs_left_ == -trial_runs) {
    end_trial(median() * clear_gain < usual_);
  }
}

double ThreadTrials::median() const {
  std::array sorted = latest_;
  std::ranges::sort(sorted);
  return sorted[compared_runs / 2];
}

void ThreadTrials::end_trial(bool switches) {
  const bool is_settled = median() > clear_loss * usual_;
  wait_ = is_settled ? std::min(2 * wait_, longest_wait) : shortest_wait;
  runs_left_ = wait_;
  is_alone_ = is_alone_ != switches;
}

}  // namespace ulna
