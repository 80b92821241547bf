#include <iostream>
#include <map>
#include <thread>

#include <ulna/backend/profiler.hpp>

#include "base/text.hpp"
#include "tests/runtime/support.hpp"
#include "tests/support/counting/allocations.hpp"

namespace ulna::test {
namespace {

using Memory = Mock::Memory;
using testing::ElementsAre;

TEST(WarmRun, AllocatesNothingAndCopiesNoInputOrOutput) {
  for (const int threads : {1, 2}) {
    const Session session(classifier(24), {.backends = {"cpu"}, .threads = threads});
    Random random(1);
    const std::vector inputs{random_floats(random, image_shape(24))};
    const std::vector outputs{Tensor(DataType::float32, {10})};
    session.run_into(inputs, outputs);

    const int64_t before = allocations;
    for (int i = 0; i < 10; ++i) session.run_into(inputs, outputs);
    EXPECT_EQ(allocations - before, 0);
    EXPECT_TRUE(same_bits(outputs, session.run(inputs)));
    EXPECT_GT(allocations - before, 0) << "the count misses the outputs of run()";
    for (const PlanReport::Step& step : session.report().steps) {
      EXPECT_NE(step.op, "copy");
      EXPECT_TRUE(step.op != "reshape" || step.kernel == "alias");
    }
  }
}

/// Counts its steps, and computes nothing.
struct IdleBackend final : Backend {
  struct Tick final : Workload {
    void run(const Operands& /*operands*/) const override { ++ticks; }
  };

  std::vector<OperatorVersion> operators() const override { return all_operators(); }
  Support supports(const NodeView& /*node*/) const override { return Support::yes(); }
  std::unique_ptr<Workload> make_workload(const NodeView& /*node*/) const override {
    return std::make_unique<Tick>();
  }

  static inline int64_t ticks = 0;
};

TEST(WarmRun, CallsEachWorkloadOnceAndAllocatesNothing) {
  register_backend({.id = "idle", .make = [](const Options&, const BackendOptionValues&) {
                      return std::make_unique<IdleBackend>();
                    }});
  constexpr int runs = 5000;
  for (const int steps : {2, 1002}) {
    Builder builder{Context()};
    ValueId x = builder.input({DataType::float32, {4}});
    for (int i = 0; i < steps; ++i) x = builder.unary(UnaryKind::negate, x);
    const Plan plan(Context(), runtime_for({.backends = {"idle"}}), std::move(builder).finish({x}));
    const std::vector inputs{Tensor(DataType::float32, {4})};
    const std::vector outputs = run(plan, inputs);
    const std::span<const Tensor> in(inputs);
    const std::span<const Tensor> out(outputs);

    IdleBackend::ticks = allocations = 0;
    const double start = cpu_seconds();
    for (int i = 0; i < runs; ++i) plan.execute(Context(), in, out);
    const double seconds = (cpu_seconds() - start) / runs;
    EXPECT_EQ(allocations, 0);
    EXPECT_EQ(IdleBackend::ticks, runs * steps);
    std::cout << steps << " idle steps take " << seconds * 1e9 << " ns to run\n";
  }
}

/// Fails each allocation of `work` in turn, and calls `check` after each attempt.
void fail_each_allocation(const std::function<void()>& work, const std::function<void()>& check) {
  for (int64_t nth = 0, made = 1; made > nth - 1; ++nth) {
    const int64_t first = allocations;
    doomed = first + nth;
    try {
      work();
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::out_of_memory) << error.what();
    }
    made = allocations - first;
    doomed = -1;
    check();
  }
}

TEST(OutOfMemory, IsAnErrorAfterWhichTheSessionWorks) {
  const std::filesystem::path path = ULNA_SOURCE_DIR "/examples/demo/digits.onnx";
  const Model model = Model::load(path);
  Random random(1);
  const std::vector inputs{random_floats(random, {1, 1, 8, 8})};
  const std::vector expected = Session(model).run(inputs);
  // The batch is free, so the first run plans.
  std::optional<Session> session(model);
  fail_each_allocation([&] { session->run(inputs); },
                       [&] {
                         ASSERT_TRUE(same_bits(session->run(inputs), expected));
                         session.emplace(model);
                       });
  fail_each_allocation([&] { Model::load(path); }, [] {});
  EXPECT_TRUE(same_bits(Session(Model::load(path)).run(inputs), expected));
}

TEST(Threads, EightOnOneSessionAgreeWithSerialRuns) {
  constexpr int count = 8;
  Options split = options_for({{.memory = Mock::Memory::padded, .operators = {{"binary"}}},
                               {.memory = Mock::Memory::importing, .asynchronous = true}});
  split.backends.insert(split.backends.end() - 1, "cpu");
  for (Options options : {Options{.threads = 2}, split}) {
    options.pool = std::make_shared<MemoryPool>();
    const Session session(classifier(6), options);
    std::vector<std::vector<Tensor>> inputs(count);
    std::vector<std::vector<Tensor>> expected(count);
    for (int i = 0; i < count; ++i) {
      Random random(i);
      inputs[i] = {random_floats(random, image_shape(6))};
      expected[i] = session.run(inputs[i]);
    }
    std::vector<std::jthread> threads(count);
    for (int i = 0; i < count; ++i) {
      threads[i] = std::jthread([&, i] {
        for (int round = 0; round < 20; ++round)
          EXPECT_TRUE(same_bits(session.run(inputs[i]), expected[i]));
        EXPECT_FALSE(session.report().steps.empty());
      });
    }
  }
}

TEST(Backends, AFailedRunDrainsItsQueueAndLeavesThePlanUsable) {
  int countdown = 2;
  const auto fail_once = [&](const Operands&) {
    if (--countdown == 0) throw std::runtime_error("device lost");
  };
  Options options = options_for({{.asynchronous = true, .on_run = fail_once}});
  options.pool = std::make_shared<MemoryPool>();
  const Plan plan(Context(), runtime_for(options), sandwich());
  const std::vector inputs{Tensor(floats)};
  EXPECT_THAT([&] { run(plan, {Tensor(floats)}); },
              fails_with("negate on back end mock0: device lost"));
  EXPECT_TRUE(same_bits(run(plan, inputs), evaluate_graph(sandwich(), inputs)));
  EXPECT_EQ(options.pool->arena_count(), 1);
}

TEST(Profile, HasStepsCopiesSynchronisationAndTheBackEndsOwnEvents) {
  const Mock mock{.memory = Memory::padded, .asynchronous = true, .supports = named("negate")};
  const Plan plan(Context(), runtime_for(options_for({mock})), sandwich());
  Profiler profiler;
  profiler.set_step(10);
  run(plan, {Tensor(floats)}, &profiler);
  EXPECT_EQ(profiler.step(), 15);

  using Kind = ProfileEvent::Kind;
  std::map<Kind, std::vector<std::string>> events;
  for (const ProfileEvent& event : profiler.events()) {
    events[event.kind].push_back(text("{} {} {}", event.step, event.name, event.kernel));
    EXPECT_GE(event.duration, 0);
  }
  EXPECT_THAT(events[Kind::step],
              ElementsAre("10 abs reference", "12 negate mock", "14 floor reference"));
  EXPECT_THAT(events[Kind::copy], ElementsAre("11 copy copy", "13 copy copy"));
  EXPECT_THAT(events[Kind::backend], ElementsAre("12 queue "));
  EXPECT_THAT(events[Kind::buffer_sync],
              testing::IsSupersetOf({"11 map ", "12 wait ", "13 unmap "}));
}

}  // namespace
}  // namespace ulna::test
