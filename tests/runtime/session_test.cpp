#include <array>
#include <cstdlib>
#include <ctime>
#include <iostream>
#include <new>
#include <thread>

#include <ulna/backend/host_handle.hpp>
#include <ulna/ulna.hpp>

#include "backends/built_in.hpp"
#include "base/text.hpp"
#include "ops/op.hpp"
#include "runtime/registry.hpp"
#include "runtime/view_access.hpp"
#include "tests/runtime/mock_backend.hpp"

namespace {

std::atomic<int64_t> allocations = 0;
/// The number of the allocation that is to fail.
std::atomic<int64_t> doomed = -1;

}  // namespace

// The library's own buffers are counted too, through the `shared_ptr` that owns each.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocations++ == doomed ? nullptr : std::malloc(bytes);
}
void* operator new(size_t bytes) {
  void* const memory = operator new(bytes, std::nothrow);
  if (!memory) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace ulna::test {
namespace {

Tensor random_floats(Random& random, const Shape& shape) {
  Tensor tensor(DataType::float32, shape);
  for (float& value : tensor.mutable_values<float>())
    value = static_cast<float>(random.between(-64, 64)) / 64;
  return tensor;
}

Shape image_shape(int64_t side) {
  return {1, side, side, 8};
}

/// A small image classifier with a residual branch and a concatenation.
Model classifier(int64_t side) {
  Random random(0);
  GraphBuilder graph;
  const auto convolve = [&](GraphBuilder::Value x, const Shape& weights) {
    return graph.relu(graph.convolution(x, graph.constant(random_floats(random, weights)), {},
                                        {.pad_to_same = true}));
  };
  const auto image = graph.input("image", {DataType::float32, image_shape(side)});
  const auto stem = convolve(graph.reshape(image, {side, 1, side, 8}), {16, 3, 3, 8});
  const auto branch = convolve(convolve(stem, {16, 3, 3, 1}), {16, 1, 1, 16});
  const auto joined = graph.concat({graph.add(stem, branch), convolve(branch, {8, 1, 1, 16})}, -1);
  const auto flat = graph.reshape(graph.max_pool(joined, {1, side}), {1, -1});
  const auto logits =
      graph.fully_connected(flat, graph.constant(random_floats(random, {10, side * 24})));
  graph.output("scores", graph.reshape(graph.softmax(logits), {10}));
  return graph.build();
}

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

TEST(WarmRun, HandsWorkloadsTheCallersOwnBuffers) {
  GraphBuilder graph;
  const auto x = graph.reshape(graph.input("x", {DataType::float32, {2, 6}}), {3, 4});
  graph.output("y", graph.reshape(graph.apply(GraphBuilder::Function::abs, x), {12}));
  std::vector<const void*> seen;
  const auto note = [&](const Operands& operands) {
    seen = {operands.inputs[0]->map(true), operands.outputs[0]->map(true)};
  };
  const Session session(graph.build(), options_for({{.on_run = note}}));
  std::array<float, 12> input{};
  std::array<float, 12> output{};
  session.run_into(std::array{Tensor::borrow({2, 6}, std::span(input))},
                   std::array{Tensor::borrow({12}, std::span(output))});
  EXPECT_THAT(seen, testing::ElementsAre(input.data(), output.data()));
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

TEST(Pools, SessionsThatTakeTurnsNeedOnlyTheLargestArena) {
  const auto allocator = std::make_shared<CountingAllocator>();
  const Options options{
      .threads = 1, .allocator = allocator, .pool = std::make_shared<MemoryPool>()};
  const Session small(classifier(4), options);
  const Session large(classifier(8), options);
  EXPECT_EQ(allocator->calls, 0);
  for (int turn = 0; turn < 3; ++turn) {
    small.run({Tensor(DataType::float32, image_shape(4))});
    large.run({Tensor(DataType::float32, image_shape(8))});
  }
  EXPECT_EQ(allocator->calls, 2);
  EXPECT_EQ(allocator->live_bytes, large.report().memory.arena_bytes);
}

TEST(Pools, RefuseAnAllocatorThatIgnoresAlignment) {
  struct Careless final : Allocator {
    std::shared_ptr<void> allocate(size_t bytes, size_t alignment) override {
      std::shared_ptr<void> memory = host_allocator()->allocate(bytes + 16, alignment);
      return {memory, static_cast<std::byte*>(memory.get()) + 16};
    }
  };
  const Session session(classifier(4), {.allocator = std::make_shared<Careless>()});
  EXPECT_THAT([&] { session.run({Tensor(DataType::float32, image_shape(4))}); },
              fails_with("aligned to 64"));
}

TEST(Operators, AttentionThatMasksKeysIsOfVersion2) {
  EXPECT_EQ(Op(op::Attention{.zero_undefined_rows = true}).version(3), 1);
  EXPECT_EQ(Op(op::Attention{.masked_below = -1e30F}).version(3), 2);
  EXPECT_EQ(Op(op::Attention{.zero_masked_rows = true}).version(3), 2);
}

// ---- The cost of planning ----

/// Residual blocks with splits and joins. If `wide`, every block's result lives to the end.
Graph tower(int nodes, bool wide) {
  constexpr int nodes_in_block = 6;
  Builder builder{Context()};
  ValueId x = builder.input({DataType::float32, {4, 16}});
  ValueIds results;
  for (int block = 0; block < nodes / nodes_in_block; ++block) {
    const ValueId tall = builder.reshape(builder.unary(UnaryKind::abs, x), {8, 8});
    const ValueId half = builder.unary(UnaryKind::negate, builder.slice(x, 0, 0, 2));
    x = builder.binary(BinaryKind::minimum, x, builder.reshape(tall, {4, 16}));
    results.push_back(half);
  }
  return std::move(builder).finish({wide ? builder.concat(results, 1) : x});
}

double cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

double seconds_to_plan(const Graph& graph, int tries) {
  const auto runtime = make_runtime({.threads = 1}, built_in_backends());
  double best = HUGE_VAL;
  for (int i = 0; i < tries; ++i) {
    Graph copy = graph;
    const double start = cpu_seconds();
    const Plan plan(Context(), runtime, std::move(copy));
    best = std::min(best, cpu_seconds() - start);
  }
  std::cout << graph.nodes.size() << " nodes take " << best * 1e3 << " ms to plan\n";
  return best;
}

TEST(Planning, TakesTimeCloseToLinearInTheNodes) {
  for (const bool wide : {false, true}) {
    const double small = seconds_to_plan(tower(600, wide), 10);
    const double large = seconds_to_plan(tower(50'400, wide), 1);
    // Quadratic time would be 84 times worse for each node. Caches make it a few times worse.
    EXPECT_LT(large / 50'400, small / 600 * 20);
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
    const Plan plan(Context(), make_runtime({.backends = {"idle"}}, built_in_backends()),
                    std::move(builder).finish({x}));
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

}  // namespace
}  // namespace ulna::test
