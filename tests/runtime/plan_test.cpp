#include <array>
#include <cmath>
#include <iostream>
#include <map>

#include "tests/runtime/support.hpp"

namespace ulna::test {
namespace {

using Memory = Mock::Memory;
using testing::ElementsAre;

/// Cuts a subgraph into runs of nodes, and fuses, fails or leaves each.
Rewrite random_rewrite(const SubgraphView& subgraph, Random random) {
  Rewrite rewrite;
  for (std::span rest(subgraph.nodes()); !rest.empty();) {
    const auto part = rest.first(random.between(1, random.one_in(4) ? rest.size() : 1));
    rest = rest.subspan(part.size());
    if (random.one_in(3)) {
      rewrite.substitutions.push_back(fuse(subgraph, {part.begin(), part.end()}));
    } else if (random.one_in(3)) {
      rewrite.failures.push_back({{part.begin(), part.end()}, "changed its mind"});
    }
  }
  rewrite.leave_rest_untouched(subgraph);
  return rewrite;
}

Mock random_mock(Random& random) {
  Mock mock{.memory = Memory(random.between(0, static_cast<int>(Memory::importing))),
            .takes_host = random.one_in(4),
            .flexible = !random.one_in(4),
            .asynchronous = random.one_in(3)};
  const int salt = random.between(0, 1000);
  const int fussiness = random.pick(std::array{2, 3, 10});
  mock.supports = [=](const NodeView& node) { return !Random(salt + node.id()).one_in(fussiness); };
  if (random.one_in(2)) {
    mock.rewrite = [=](const SubgraphView& nodes) { return random_rewrite(nodes, Random(salt)); };
  }
  return mock;
}

TEST(RandomGraphs, AgreeUnderRandomPartitionsAndEveryStrategy) {
  std::map<PlanReport::Transfer, int> transfers;
  for (int seed = 0; seed < 250 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Graph graph = random_graph(random, random.between(0, 25));
    std::vector<Mock> mocks(random.between(1, 3));
    for (Mock& mock : mocks) mock = random_mock(random);
    Options options = options_for(mocks);
    if (random.one_in(2)) options.backends.insert(options.backends.end() - 1, "cpu");
    for (const auto strategy :
         {MemoryStrategy::offsets, MemoryStrategy::blobs, MemoryStrategy::no_reuse}) {
      options.memory_strategy = strategy;
      for (const auto& edge : checked_report(options, graph).edges) ++transfers[edge.transfer];
    }
  }
  EXPECT_EQ(transfers.size(), 3);
}

TEST(Backends, ContextsHearOfLoadsAndUnloads) {
  std::vector<std::string> log;
  Options options = options_for({{.supports = named("abs"), .log = &log}});
  checked_report(options, sandwich());
  options.backends.pop_back();
  EXPECT_THROW(checked_report(options, sandwich()), Error);
  EXPECT_THAT(log, ElementsAre("before_load", "loaded", "before_unload", "after_unload",
                               "before_load", "failed"));
}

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

double seconds_to_plan(const Graph& graph, int tries) {
  const auto runtime = runtime_for({.threads = 1});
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

}  // namespace
}  // namespace ulna::test
