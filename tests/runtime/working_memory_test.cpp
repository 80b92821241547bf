#include <array>

#include "tests/runtime/support.hpp"

namespace ulna::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

/// The first and last step of each block.
std::vector<std::pair<int, int>> lifetimes_in(const PlanReport& report) {
  std::vector<std::pair<int, int>> lifetimes;
  lifetimes.reserve(report.memory.blocks.size());
  for (const auto& block : report.memory.blocks) lifetimes.emplace_back(block.first, block.last);
  return lifetimes;
}

TEST(Lifetimes, RunFromTheFirstUseOfAnyPartToTheLast) {
  Builder builder{Context()};
  const ValueId x = builder.input(floats);
  const ValueId top = builder.unary(UnaryKind::abs, x);
  const ValueId between = builder.unary(UnaryKind::negate, x);
  const ValueId bottom = builder.unary(UnaryKind::floor, between);
  const ValueId middle = builder.slice(builder.concat({top, bottom}, 0), 0, 2, 4);
  const ValueId result = builder.unary(UnaryKind::negate, middle);
  const PlanReport report = checked_report(options_for({}), std::move(builder).finish({result}));
  EXPECT_THAT(lifetimes_in(report), ElementsAre(FieldsAre(0, 5), FieldsAre(1, 2)));
}

TEST(Lifetimes, LastUntilAnImporterHasRead) {
  const Mock mock{.memory = Mock::Memory::importing, .supports = named("negate")};
  const PlanReport report = checked_report(options_for({mock}), sandwich());
  ASSERT_THAT(steps_of(report), ElementsAre("abs reference", "import mock0", "negate mock0",
                                            "import reference", "floor reference"));
  EXPECT_THAT(lifetimes_in(report), ElementsAre(FieldsAre(0, 2), FieldsAre(2, 4)));
}

TEST(CallersBuffers, AnOutputMayOverlapAnInputButNotAnotherOutput) {
  Builder builder{Context()};
  const ValueId x = builder.input(floats);
  const ValueId reversed = builder.slice(x, 1, 7, 8, -1);
  const ValueId size = builder.unary(UnaryKind::abs, x);
  const Graph graph = std::move(builder).finish({reversed, size});
  const Plan plan(Context(), runtime_for(options_for({{}})), graph);
  Random random(0);
  const std::vector<Tensor> inputs = random_inputs(random, graph);
  const std::vector<Tensor> expected = run(plan, inputs);

  const std::vector outputs{inputs[0], Tensor(floats)};
  plan.execute(Context(), inputs, outputs);
  EXPECT_TRUE(same_bits(outputs, expected));
  EXPECT_THAT([&] { plan.execute(Context(), inputs, std::vector(2, outputs[1])); },
              fails_with("share memory"));
}

TEST(CallersBuffers, ReachWorkloadsAsTheyAre) {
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

TEST(Pools, LendBlobsIfTheAllocatorHasNoBufferAsLargeAsTheArena) {
  const Model model = classifier(8);
  const Session whole(model, {.threads = 1});
  const auto allocator = std::make_shared<CountingAllocator>();
  allocator->largest = allocator->limit = whole.report().memory.arena_bytes - 1;
  const Session split(model, {.threads = 1, .allocator = allocator});
  Random random(1);
  const std::vector inputs{random_floats(random, image_shape(8))};
  EXPECT_TRUE(same_bits(split.run(inputs), whole.run(inputs)));
  EXPECT_GT(allocator->calls, 1);
  EXPECT_EQ(allocator->live_bytes, split.report().memory.arena_bytes);
}

}  // namespace
}  // namespace ulna::test
