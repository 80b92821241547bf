#include "os/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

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

TEST(ThreadUse, KeepsTasksOnTheCallerAndNotesTheirWidth) {
  const ThreadUse use(true);
  int done = 0;
  parallel_for(Context(), 4, 3, [&](int64_t, int worker) { done += worker == 0 ? 1 : 100; });
  EXPECT_EQ(done, 3);
  EXPECT_EQ(use.widest(), 3);
}

}  // namespace
}  // namespace ulna
