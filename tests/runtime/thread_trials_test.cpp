#include "runtime/thread_trials.hpp"

#include <gtest/gtest.h>

namespace ulna {
namespace {

/// The share of `runs` that go alone, where each way takes so many microseconds.
double share_alone(ThreadTrials& trials, int runs, double alone, double together) {
  int count = 0;
  for (int i = 0; i < runs; ++i) {
    count += trials.goes_alone() ? 1 : 0;
    trials.record(1e-6 * (trials.goes_alone() ? alone : together), 4);
  }
  return static_cast<double>(count) / runs;
}

TEST(ThreadTrials, KeepToTheFasterWayAsItChanges) {
  ThreadTrials trials;
  EXPECT_GT(share_alone(trials, 1000, 50, 60), 0.85);
  EXPECT_LT(share_alone(trials, 2000, 50, 45), 0.2);
  EXPECT_GT(share_alone(trials, 2000, 50, 200), 0.85);
}

TEST(ThreadTrials, GrowRareWhereThreadsPlainlyHelp) {
  ThreadTrials trials;
  EXPECT_LT(share_alone(trials, 50'000, 300, 100), 0.003);
}

TEST(ThreadTrials, NeverSlowALongRun) {
  ThreadTrials trials;
  EXPECT_EQ(share_alone(trials, 1000, 2000, 600), 0);
}

TEST(ThreadTrials, IgnoreOneSlowRun) {
  for (int spoilt = 0; spoilt < 14; ++spoilt) {
    ThreadTrials trials;
    for (int i = 0; i < 40; ++i)
      trials.record(i == spoilt ? 1 : trials.goes_alone() ? 60e-6 : 50e-6, 2);
    EXPECT_FALSE(trials.goes_alone());
  }
}

}  // namespace
}  // namespace ulna
