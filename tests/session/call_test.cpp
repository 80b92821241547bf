// What a long-lived process needs of a library: limits, cancelling, and good manners.

#include <cfenv>
#include <filesystem>
#include <thread>

#include <sched.h>
#include <unistd.h>

#include "base/arithmetic.hpp"
#include "tests/support/sessions.hpp"

namespace ulna::test {
namespace {

using testing::Each;

constexpr size_t mebibyte = size_t{1} << 20;

/// Stretches one number to a square, multiplies that by itself, and gives the largest element.
Model square_product(int64_t side) {
  GraphBuilder graph;
  const auto square = graph.broadcast(graph.input("x", {DataType::float32, {1}}), {side, side});
  const auto product = graph.matmul(square, square);
  graph.output("y", graph.reduce(GraphBuilder::Reduction::maximum, product, {0, 1}));
  return graph.build();
}

float run_on_one(const Session& session) {
  return values_of(session.run({floats({1})})[0])[0];
}

TEST(MemoryLimit, RefusesAPlanBeforeAllocating) {
  expect_error(ErrorKind::out_of_memory, "memory_limit is 1048576",
               [] { Session(square_product(400), {.memory_limit = mebibyte}); });
  EXPECT_EQ(run_on_one(Session(square_product(400), {.memory_limit = 4 * mebibyte})), 400);
}

TEST(MemoryLimit, IsByDefaultWhatTheMachineHas) {
  const uint64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  EXPECT_LE(Session(square_product(2)).options().memory_limit, physical);
  expect_error(ErrorKind::out_of_memory, has_32_bit_addresses ? "32-bit process" : "memory_limit",
               [] { Session(square_product(500'000)); });
  expect_error(ErrorKind::unsupported, "1 TiB", [] { square_product(600'000); });
}

TEST(MemoryLimit, MayExceedTheAddressSpace) {
  EXPECT_EQ(run_on_one(Session(square_product(8), {.memory_limit = (uint64_t{1} << 32) + 1})), 8);
}

TEST(MemoryLimit, CountsWhatReferenceWorksIn) {
  const Session session(square_product(400),
                        {.backends = {"reference"}, .memory_limit = 2 * mebibyte});
  expect_error(ErrorKind::out_of_memory, "in use", [&] { run_on_one(session); });
}

TEST(MemoryLimit, CountsFoldedAndPackedWeights) {
  GraphBuilder graph;
  auto x = graph.input("x", {DataType::float32, {1, 256}});
  for (int layer = 0; layer < 8; ++layer) {
    const auto number = graph.constant(floats({static_cast<float>(layer)}));
    x = graph.fully_connected(x, graph.broadcast(number, {256, 256}));
  }
  graph.output("y", x);
  expect_error(ErrorKind::out_of_memory, "in use",
               [&] { Session(graph.build(), {.memory_limit = mebibyte}); });
  EXPECT_NO_THROW(Session(graph.build(), {.memory_limit = 4 * mebibyte}));
}

TEST(MemoryLimit, LeavesOutResultsThatTheCallerKeeps) {
  GraphBuilder graph;
  graph.output("y", graph.broadcast(graph.input("x", {DataType::float32, {1}}), {100'000}));
  const Session session(graph.build(), {.memory_limit = mebibyte});
  std::vector<Tensor> kept(10);
  for (Tensor& result : kept) result = session.run({floats({3})})[0];
  EXPECT_THAT(values_of(kept.front()), Each(3));
}

/// Expects a run to go on asking `should_stop`, and to end at the first yes.
void expect_stop_after(int questions, const Model& model, Options options) {
  int questions_left = INT32_MAX;
  options.should_stop = [&] { return --questions_left <= 0; };
  const Session session(model, options);
  questions_left = questions;
  expect_error(ErrorKind::cancelled, "cancelled", [&] { run_on_one(session); });
  EXPECT_EQ(questions_left, 0);
}

// There are more questions than steps, so some must come from within the long one. A small filter
// of one row makes for short tasks, and so a quick test.
TEST(ShouldStop, EndsOneLongStep) {
  GraphBuilder graph;
  const auto x = graph.input("x", {DataType::float32, {1}});
  const auto filter = graph.constant(Tensor(DataType::float32, {16, 1, 1536, 1}));
  graph.output("y", graph.convolution(graph.broadcast(x, {1, 500, 16384, 1}), filter));
  const Model model = graph.build();
  expect_stop_after(10, model, {.backends = {"reference"}});
  expect_stop_after(10, model, {.threads = 1});
  expect_stop_after(10, model, {.threads = 3});
}

TEST(ShouldStop, EndsAReferenceStepThatOnlyReadsAndWrites) {
  GraphBuilder graph;
  const auto pixels = graph.broadcast(graph.input("x", {DataType::float32, {1}}), {1, 2, 2, 1});
  graph.output("y", graph.resize(pixels, 6000, 6000, GraphBuilder::Interpolation::linear));
  expect_stop_after(5, graph.build(), {.backends = {"reference"}});
}

TEST(Cancel, LeavesLaterRunsAlone) {
  const Session session(square_product(8));
  session.cancel();
  EXPECT_EQ(run_on_one(session), 8);
}

TEST(FloatModes, TheCallersNeitherMattersNorChanges) {
  const auto third = [](const std::string& backend) {
    GraphBuilder graph;
    const auto x = graph.input("x", {DataType::float32, {2}});
    const auto folded = graph.divide(graph.constant(floats({1})), graph.constant(floats({3})));
    graph.output("y", graph.divide(folded, x));
    return Session(graph.build(), {.backends = {backend}}).run({floats({7, 0})})[0];
  };
  for (const std::string backend : {"cpu", "reference"}) {
    const Tensor expected = third(backend);
    std::feclearexcept(FE_ALL_EXCEPT);
    std::fesetround(FE_DOWNWARD);
    const bool traps = feenableexcept(FE_DIVBYZERO) != -1;
    const Tensor actual = third(backend);
    const int rounding = std::fegetround();
    const int trapped = fedisableexcept(FE_DIVBYZERO);
    std::fesetround(FE_TONEAREST);

    EXPECT_EQ(rounding, FE_DOWNWARD);
    EXPECT_TRUE(!traps || trapped == FE_DIVBYZERO);
    EXPECT_EQ(values_of(actual), values_of(expected));
  }
}

TEST(FloatModes, KernelsTakeDenormalsAsZeroOnEveryThread) {
  GraphBuilder graph;
  const auto x = graph.input("x", {DataType::float32, {1 << 18}});
  graph.output("y", graph.multiply(x, graph.constant(floats({1e30F}))));
  const Session session(graph.build(), {.threads = 3});
  const Tensor tiny = floats(std::vector<float>(1 << 18, 1e-40F));
  EXPECT_THAT(values_of(session.run({tiny})[0]), Each(0));
  const volatile float own = 1e-40F;
  EXPECT_GT(own * 1e30F, 0);
}

TEST(Threads, ByDefaultFollowTheAffinity) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(Session(square_product(2)).options().threads, 1);
  });
}

TEST(Threads, OfManySessionsAreOnePool) {
  const auto count = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  std::vector<Session> sessions;
  const auto add = [&] {
    run_on_one(sessions.emplace_back(square_product(128), Options{.threads = 3}));
  };
  add();
  const auto before = count();
  for (int i = 0; i < 20; ++i) add();
  EXPECT_LE(count(), before);
}

}  // namespace
}  // namespace ulna::test
