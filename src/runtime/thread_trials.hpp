#pragma once

#include <array>
#include <cstdint>

namespace ulna {

/// Finds out whether a plan's short runs are faster on the caller's thread alone. No estimate can
/// say, as it depends on how far apart the cores are, and on whether the others sleep between runs.
/// So now and then a few runs go the other way, and the faster way stays.
class ThreadTrials {
 public:
  /// For the next run.
  bool goes_alone() const { return is_alone_ != is_trying(); }
  /// Outside trials.
  bool is_better_alone() const { return is_alone_; }
  /// For the run that has just finished, whose steps were planned for up to `threads`.
  void record(double seconds, int threads);

 private:
  /// A trial's first runs move data between caches, and aren't compared.
  static constexpr int trial_runs = 7;
  static constexpr int compared_runs = 5;
  static constexpr int64_t shortest_wait = 256;
  static constexpr int64_t longest_wait = 8192;

  bool is_trying() const { return runs_left_ <= 0; }
  double median() const;
  void end_trial(bool switches);

  bool is_alone_ = false;
  /// Until the next trial, and below zero within it.
  int64_t runs_left_ = 2 * trial_runs;
  int64_t wait_ = shortest_wait;
  /// The latest runs, and their median before the trial.
  std::array<double, compared_runs> latest_{};
  double usual_ = 0;
  /// How long the trial must still go on before its runs count.
  double settling_ = 0;
};

}  // namespace ulna
