// Runs that are cancelled, and forks that come in the middle of one.

#include <atomic>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/programs.hpp"

namespace ulna::test {
namespace {

class Interruptions : public Programs {
 protected:
  /// Adds 1 to its state, as often as its input says.
  Session counter(const Options& options = {}) {
    const Slot total = variable(integer(0));
    repeat(input({int64}), [&](Slot /*pass*/) {
      const Slot sum = binary(BinaryKind::add, total, constant(integer(1)));
      emit(instruction::Move{{announced(sum)}, {total}});
    });
    return finish({total}, options);
  }

  /// Starts a run that never ends by itself, and returns once it is under way.
  std::jthread run_for_ever(const Session& session) {
    running_ = false;
    std::jthread thread([&] {
      expect_error(ErrorKind::cancelled, "cancelled", [&] { count(session, INT64_MAX); });
    });
    running_.wait(false);
    return thread;
  }

  static int64_t count(const Session& session, int64_t passes) {
    return values_of<int64_t>(session.run({integer(passes)})[0])[0];
  }

 private:
  Slot announced(Slot x) {
    const auto run =
        std::make_shared<op::Custom::Function>([this](const Context&, auto in, auto out) {
          std::ranges::copy(in[0].bytes(), out[0].mutable_bytes().begin());
          running_ = true;
          running_.notify_all();
        });
    return node("announce", {x}, [run](TracedNode& n) {
      n.set_output(0, n.builder().add(op::Custom{"announce", {{int64}}, run}, {n.input(0)}));
    });
  }

  std::atomic<bool> running_ = false;
};

/// Whether `work` returns true in a child, and soon.
bool holds_in_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST_F(Interruptions, CancelEndsALoopAndKeepsTheState) {
  const Session session = counter();
  EXPECT_EQ(count(session, 3), 3);
  const Session other = session.clone();
  std::jthread thread = run_for_ever(session);
  other.cancel();
  EXPECT_EQ(count(other, 1), 4);
  session.cancel();
  thread.join();
  EXPECT_EQ(count(session, 2), 5);
}

TEST_F(Interruptions, ShouldStopEndsTheWaitForATurn) {
  static thread_local bool impatient = false;
  const Session session = counter({.should_stop = [] { return impatient; }});
  const std::jthread thread = run_for_ever(session);
  impatient = true;
  expect_error(ErrorKind::cancelled, "cancelled", [&] { count(session, 1); });
  impatient = false;
  session.cancel();
}

TEST_F(Interruptions, AForkedChildTakesOverFromARunUnderWay) {
  std::optional<Session> session = counter();
  EXPECT_EQ(count(*session, 3), 3);
  const std::jthread thread = run_for_ever(*session);
  for (int child = 0; child < 30; ++child) {
    EXPECT_TRUE(holds_in_child([&] {
      const bool right = count(*session, 2) == 5;
      session.reset();
      return right;
    }));
  }
  session->cancel();
}

TEST_F(Interruptions, AForkedChildPlansThoughItsParentWasPlanning) {
  const Slot x = input(any_vector);
  std::atomic<bool> planning = false;
  const Session session = finish({node("copy", {x}, [&](TracedNode& n) {
    if (n.builder().shape(n.input(0))[0] == 2) {
      planning = true;
      planning.notify_all();
      planning.wait(true);
    }
    n.set_output(0, n.builder().unary(UnaryKind::negate, n.input(0)));
  })});
  const std::jthread thread([&] { session.run({floats({1, 2})}); });
  planning.wait(false);
  EXPECT_TRUE(
      holds_in_child([&] { return values_of(session.run({floats({1, 2, 3})})[0])[2] == -3; }));
  planning = false;
  planning.notify_all();
}

}  // namespace
}  // namespace ulna::test
