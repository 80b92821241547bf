#include <map>

#include "tests/runtime/support.hpp"

namespace ulna::test {
namespace {

using Memory = Mock::Memory;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(RandomGraphs, AgreeWhenAsMuchAliasesAsCan) {
  std::map<std::string, int> aliases;
  for (int seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Graph graph = random_graph(random, random.between(2, 16));
    const Mock mock{.memory = seed % 4 == 0 ? Memory::importing : Memory::host, .flexible = true};
    for (const auto& step : checked_report(options_for({mock}), graph).steps) {
      if (step.kernel == "alias") ++aliases[step.op];
    }
  }
  for (const char* op : {"reshape", "view", "concat"}) EXPECT_GT(aliases[op], 100) << op;
}

TEST(Aliases, ElementwiseChainRunsInTheCallersOutput) {
  const Options options = options_for({{.flexible = true}});
  for (const auto& block : checked_report(options, sandwich()).memory.blocks) {
    EXPECT_THAT(block.name, HasSubstr("scratch"));
  }
}

TEST(Aliases, NoReuseKeepsEveryTensor) {
  Options options = options_for({{.flexible = true}});
  options.memory_strategy = MemoryStrategy::no_reuse;
  const PlanReport::Memory memory = checked_report(options, sandwich()).memory;
  EXPECT_EQ(std::ranges::count(memory.blocks, floats.bytes(), &PlanReport::Block::bytes), 2);
  EXPECT_GE(memory.arena_bytes, memory.unshared_bytes);
}

/// Splits a tensor in two along `axis`, works on each half, and joins them.
Graph split_and_join(int axis) {
  Builder builder{Context()};
  const ValueId whole = builder.unary(UnaryKind::abs, builder.input(floats));
  const int64_t half = floats.shape[axis] / 2;
  const ValueId left = builder.unary(UnaryKind::negate, builder.slice(whole, axis, 0, half));
  const ValueId right = builder.unary(UnaryKind::floor, builder.slice(whole, axis, half, half));
  const ValueId joined = builder.reshape(builder.concat({right, left}, axis), {32});
  return std::move(builder).finish({joined});
}

TEST(Aliases, OuterSplitsAndConcatenationsNeedNothingOfAWorkload) {
  const PlanReport report = checked_report(options_for({}), split_and_join(0));
  EXPECT_THAT(steps_of(report),
              ElementsAre("abs reference", "view alias", "negate reference", "view alias",
                          "floor reference", "concat alias", "reshape alias"));
  EXPECT_EQ(report.memory.arena_bytes, floats.bytes());
}

TEST(Aliases, ChannelSplitsAndConcatenationsNeedStridedWorkloads) {
  const auto aliases = [](const Options& options) {
    const PlanReport report = checked_report(options, split_and_join(1));
    return std::ranges::count(report.steps, "alias", &PlanReport::Step::kernel);
  };
  EXPECT_EQ(aliases(options_for({})), 1);
  EXPECT_EQ(aliases(options_for({{.flexible = true}})), 4);
}

TEST(Aliases, NoStepOverwritesWhatItBroadcasts) {
  Builder builder{Context()};
  const ValueId x = builder.unary(UnaryKind::abs, builder.input(floats));
  const ValueId sum = builder.binary(BinaryKind::add, x, builder.slice(x, 0, 0, 1));
  const PlanReport report =
      checked_report(options_for({{.flexible = true}}), std::move(builder).finish({sum}));
  EXPECT_THAT(steps_of(report), ElementsAre("abs mock0", "view alias", "add mock0"));
}

TEST(Aliases, RowsOfAStridedSliceAreNotOneRun) {
  Builder builder{Context()};
  const ValueId columns =
      builder.slice(builder.unary(UnaryKind::abs, builder.input(floats)), 1, 2, 4);
  const ValueId result = builder.unary(UnaryKind::negate, builder.slice(columns, 0, 1, 2));
  const PlanReport report =
      checked_report(options_for({{.flexible = true}}), std::move(builder).finish({result}));
  EXPECT_THAT(steps_of(report),
              ElementsAre("abs mock0", "view alias", "view mock0", "negate mock0"));
}

}  // namespace
}  // namespace ulna::test
