#include <algorithm>
#include <atomic>
#include <cmath>
#include <thread>
#include <vector>

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ulna/backend/key.hpp>
#include <ulna/error.hpp>

#include "base/arithmetic.hpp"
#include "base/half.hpp"
#include "os/float_mode.hpp"
#include "os/thread_pool.hpp"

namespace ulna {
namespace {

/// Whether every index was visited once, and no worker by two threads at once.
bool shares_work_properly(int threads, int64_t count) {
  std::vector<std::atomic<int>> visits(count);
  std::vector<std::atomic<int>> occupants(threads);
  std::atomic<bool> crowded = false;
  parallel_for(Context(), threads, count, [&](int64_t index, int worker) {
    if (occupants.at(worker)++ != 0) crowded = true;
    ++visits[index];
    --occupants[worker];
  });
  return !crowded && std::ranges::all_of(visits, [](const auto& n) { return n == 1; });
}

TEST(ThreadPool, VisitsEachIndexOnce) {
  for (const int threads : {1, 2, 5}) {
    for (const int64_t count : {0, 1, 3, 1000}) EXPECT_TRUE(shares_work_properly(threads, count));
  }
}

TEST(ThreadPool, ServesManyCallersAtOnce) {
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int round = 0; round < 200; ++round) EXPECT_TRUE(shares_work_properly(3, 64));
    });
  }
}

TEST(ThreadPool, WorksInAForkedChild) {
#if defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "ThreadSanitizer allows no new threads after a fork";
#endif
  ASSERT_TRUE(shares_work_properly(3, 100));
  const pid_t child = fork();
  if (child == 0) _exit(shares_work_properly(3, 100) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(FloatMode, LastsOnlyForItsScope) {
  volatile float tiny = 1e-38F;
  {
    const FloatMode mode(Denormals::flush);
    EXPECT_EQ(tiny / 4, 0);
  }
  EXPECT_GT(tiny / 4, 0);
}

TEST(Float16, EveryValueSurvivesAndEveryMidpointGoesToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const double value = to_float(Float16{bits});
    const double next = to_float(Float16{static_cast<uint16_t>(bits + 1)});
    ASSERT_EQ(to_float16(-value).bits, bits | 0x8000);
    ASSERT_EQ(to_float16((value + next) / 2).bits, bits + bits % 2);
  }
  EXPECT_EQ(to_float(Float16{0x3C00}), 1);
  EXPECT_EQ(to_float(Float16{0x7BFF}), 65504);
  EXPECT_EQ(to_float(Float16{1}), 0x1p-24);
  EXPECT_EQ(to_float(to_float16(65520)), HUGE_VAL);
  EXPECT_TRUE(std::isnan(to_float(to_float16(NAN))));
}

TEST(Arithmetic, RefusesOverflow) {
  EXPECT_THROW(checked_mul(int64_t{1} << 32, int64_t{1} << 31), Error);
  EXPECT_THROW(checked_add(INT64_MAX, 1), Error);
  EXPECT_THROW(Shape({1 << 30, 1 << 30, 1 << 30}).elements(), Error);
  EXPECT_EQ(floor_div(-7, 2), -4);
}

TEST(Key, DependsOnEveryPartAndItsPlace) {
  const Key base = Key::unique();
  EXPECT_EQ(base.with(1, 2), base.with(1).with(2));
  EXPECT_NE(base.with(1, 2), base.with(2, 1));
  EXPECT_NE(base.with("ab", "c"), base.with("a", "bc"));
  EXPECT_NE(base.with(1), Key::unique().with(1));
}

}  // namespace
}  // namespace ulna
