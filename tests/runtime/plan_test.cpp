#include <array>
#include <map>

#include <ulna/backend/profiler.hpp>
#include <ulna/session.hpp>

#include "backends/built_in.hpp"
#include "base/text.hpp"
#include "runtime/registry.hpp"
#include "tests/runtime/mock_backend.hpp"

namespace ulna::test {
namespace {

using Memory = Mock::Memory;
using testing::ElementsAre;
using testing::HasSubstr;

const TensorInfo floats{DataType::float32, {4, 8}};

auto named(const std::string& name) {
  return [name](const NodeView& node) { return node.name() == name; };
}

/// One node for each of `kinds`, in a row.
Graph chain(std::initializer_list<UnaryKind> kinds) {
  Builder builder{Context()};
  ValueId value = builder.input(floats);
  for (const UnaryKind kind : kinds) value = builder.unary(kind, value);
  return std::move(builder).finish({value});
}

Graph sandwich() {
  return chain({UnaryKind::abs, UnaryKind::negate, UnaryKind::floor});
}

/// Plans a graph, and checks two runs of it against the evaluator.
PlanReport checked_report(const Options& options, const Graph& graph) {
  const Plan plan(Context(), make_runtime(options, built_in_backends()), graph);
  for (int seed = 0; seed < 2; ++seed) {
    Random random(seed);
    const std::vector<Tensor> inputs = random_inputs(random, graph);
    const std::vector<Tensor> expected = evaluate_graph(graph, inputs);
    EXPECT_TRUE(same_bits(run(plan, inputs), expected)) << to_string(graph);
    EXPECT_TRUE(same_bits(evaluate_graph(graph, inputs), expected)) << "an input was overwritten";
  }
  return plan.report();
}

std::vector<std::string> steps_of(const PlanReport& report) {
  std::vector<std::string> steps;
  steps.reserve(report.steps.size());
  for (const PlanReport::Step& step : report.steps) {
    steps.push_back(step.op + " " + (step.kernel == "alias" ? step.kernel : step.backend));
  }
  return steps;
}

std::vector<std::string> edges_of(const PlanReport& report) {
  constexpr std::array names{"direct", "import", "copy"};
  std::vector<std::string> edges;
  edges.reserve(report.edges.size());
  for (const PlanReport::Edge& edge : report.edges) {
    edges.push_back(text("{} {} {}", edge.from, names[static_cast<int>(edge.transfer)], edge.to));
  }
  return edges;
}

// ---- Random graphs ----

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

// ---- Aliases ----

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

TEST(Aliases, AnOutputMayOverlapAnInputButNotAnotherOutput) {
  Builder builder{Context()};
  const ValueId x = builder.input(floats);
  const ValueId reversed = builder.slice(x, 1, 7, 8, -1);
  const ValueId size = builder.unary(UnaryKind::abs, x);
  const Graph graph = std::move(builder).finish({reversed, size});
  const Plan plan(Context(), make_runtime(options_for({{}}), built_in_backends()), graph);
  Random random(0);
  const std::vector<Tensor> inputs = random_inputs(random, graph);
  const std::vector<Tensor> expected = run(plan, inputs);

  const std::vector outputs{inputs[0], Tensor(floats)};
  plan.execute(Context(), inputs, outputs);
  EXPECT_TRUE(same_bits(outputs, expected));
  EXPECT_THAT([&] { plan.execute(Context(), inputs, std::vector(2, outputs[1])); },
              fails_with("share memory"));
}

// ---- Edges ----

std::vector<std::string> edges_around_negation(Mock mock) {
  mock.supports = named("negate");
  return edges_of(checked_report(options_for({mock}), sandwich()));
}

TEST(Edges, AreTheCheapestThatBothSidesAllow) {
  EXPECT_THAT(edges_around_negation({.memory = Memory::host}),
              ElementsAre("reference direct mock0", "mock0 direct reference"));
  EXPECT_THAT(edges_around_negation({.memory = Memory::padded, .takes_host = true}),
              ElementsAre("reference direct mock0", "mock0 direct reference"));
  EXPECT_THAT(edges_around_negation({.memory = Memory::importing}),
              ElementsAre("reference import mock0", "mock0 import reference"));
  EXPECT_THAT(edges_around_negation({.memory = Memory::dma_buf}),
              ElementsAre("reference import mock0", "mock0 import reference"));
  EXPECT_THAT(edges_around_negation({.memory = Memory::padded}),
              ElementsAre("reference copy mock0", "mock0 copy reference"));
  EXPECT_THAT([] { edges_around_negation({.memory = Memory::sealed}); },
              fails_with("can't pass from reference to mock0"));
}

TEST(Edges, ReachTheCallerFromMemoryThatOnlyExports) {
  const PlanReport report = checked_report(options_for({{.memory = Memory::dma_buf}}), sandwich());
  EXPECT_THAT(steps_of(report), ElementsAre("import mock0", "abs mock0", "negate mock0",
                                            "floor mock0", "import mock0", "copy caller"));
}

TEST(Edges, AnImporterUsesTheCallersBuffersUnlessTheyAreMisaligned) {
  std::vector<const std::byte*> seen;
  const auto note = [&](const Operands& operands) {
    seen = {operands.inputs[0]->map(true), operands.outputs[0]->map(true)};
  };
  const Plan plan(Context(),
                  make_runtime(options_for({{.memory = Memory::importing, .on_run = note}}),
                               built_in_backends()),
                  chain({UnaryKind::negate}));
  EXPECT_THAT(edges_of(plan.report()), ElementsAre("caller import mock0", "mock0 import caller"));

  for (const size_t skew : {0, 1, 0}) {
    alignas(64) std::array<float, 80> memory{};
    memory.fill(3);
    const std::array input{Tensor::borrow(floats.shape, std::span(memory).subspan(skew, 32))};
    const std::array output{Tensor::borrow(floats.shape, std::span(memory).subspan(40 + skew, 32))};
    plan.execute(Context(), input, output);
    EXPECT_EQ(std::ranges::count(memory, -3), 32);
    EXPECT_EQ(seen[0] == input[0].bytes().data(), skew == 0);
    EXPECT_EQ(seen[1] == output[0].bytes().data(), skew == 0);
  }
}

// ---- Partitions ----

TEST(Partition, FollowsTheOrderOfPreferenceAndRecordsEachRefusal) {
  const auto give_up = [](const SubgraphView& subgraph) {
    return Rewrite{.failures = {{subgraph.nodes(), "ran out of registers"}}};
  };
  const Options options = options_for({{.operators = {{"conv"}}},
                                       {.operators = {{"unary", 0}}},
                                       {.supports = named("abs")},
                                       {.rewrite = give_up}});
  const PlanReport report = checked_report(options, sandwich());
  EXPECT_THAT(steps_of(report), ElementsAre("abs mock2", "negate reference", "floor reference"));
  std::vector<std::string> reasons;
  for (const auto& [backend, reason] : report.steps[1].refusals) {
    reasons.push_back(text("{} {}", backend, reason));
  }
  EXPECT_THAT(reasons,
              ElementsAre("mock0 doesn't implement unary",
                          "mock1 implements version 0 of unary, but the node needs version 1",
                          "mock2 is fussy", "mock3 ran out of registers"));
  EXPECT_THAT(to_dot(report), HasSubstr("declined: mock3 ran out of registers"));
  EXPECT_THAT(to_dot(report), HasSubstr("mock2 to reference: direct"));
}

TEST(Partition, NeverOffersNodesThatAnotherBackEndLiesBetween) {
  Builder builder{Context()};
  const ValueId top = builder.unary(UnaryKind::abs, builder.input(floats));
  const ValueId side = builder.unary(UnaryKind::floor, top);
  const ValueId bottom = builder.binary(BinaryKind::add, top, side);
  const Graph diamond = std::move(builder).finish({bottom});
  const Mock greedy{.supports = std::not_fn(named("floor")),
                    .rewrite = [](const SubgraphView& all) {
                      return Rewrite{.substitutions = {fuse(all, all.nodes())}};
                    }};
  EXPECT_THAT(steps_of(checked_report(options_for({greedy}), diamond)),
              ElementsAre("fused mock0", "floor reference", "fused mock0"));
}

TEST(Partition, ListsAllThatNoBackEndTakes) {
  Options options = options_for({{.supports = named("negate")}});
  options.backends.pop_back();
  EXPECT_THAT([&] { Plan(Context(), make_runtime(options, built_in_backends()), sandwich()); },
              fails_with("abs, floor: mock0 is fussy"));
}

TEST(Partition, RefusesAFaultyRewrite) {
  using Fault = void (*)(const SubgraphView&, Rewrite&);
  const std::map<std::string, Fault> faults{
      {"leaves out floor", [](auto&, Rewrite& rewrite) { rewrite.untouched.clear(); }},
      {"has a node twice", [](auto& all, Rewrite& rewrite) { rewrite.untouched = all.nodes(); }},
      {"lacks the input", [](auto&, Rewrite& rewrite) { rewrite.substitutions[0].inputs.clear(); }},
      {"lacks the output",
       [](auto&, Rewrite& rewrite) { rewrite.substitutions[0].outputs.clear(); }},
      {"don't compute",
       [](auto& all, Rewrite& rewrite) {
         rewrite.substitutions[0].outputs.push_back(all.nodes()[2].output());
       }},
      {"make a cycle",
       [](auto& all, Rewrite& rewrite) {
         rewrite = {{fuse(all, {all.nodes()[0], all.nodes()[2]})}, {}, {all.nodes()[1]}};
       }},
      {"back end mock0: bad", [](auto&, Rewrite&) { throw std::logic_error("bad"); }}};
  for (const auto& entry : faults) {
    const auto rewrite = [&](const SubgraphView& all) {
      Rewrite result{{fuse(all, {all.nodes()[0], all.nodes()[1]})}, {}, {all.nodes()[2]}};
      entry.second(all, result);
      return result;
    };
    EXPECT_THAT(
        [&] {
          Plan(Context(), make_runtime(options_for({{.rewrite = rewrite}}), built_in_backends()),
               sandwich());
        },
        fails_with(entry.first));
  }
}

TEST(Views, GiveTypedAttributesAndRefuseOthers) {
  const auto inspect = [](const NodeView& node) {
    EXPECT_THAT(node.attribute_names(), ElementsAre("kind", "alpha", "beta"));
    EXPECT_EQ(node.word("kind"), "abs");
    EXPECT_EQ(node.real("alpha"), 0);
    EXPECT_THAT([&] { node.integer("alpha"); }, fails_with("is not an integer"));
    EXPECT_THAT([&] { node.list("axes"); }, fails_with("has no attribute \"axes\""));
    EXPECT_THAT([&] { node.input(1); }, fails_with("no input 1"));
    EXPECT_THAT([&] { node.input(0).constant(); }, fails_with("not a constant"));
    return true;
  };
  EXPECT_THAT(
      steps_of(checked_report(options_for({{.supports = inspect}}), chain({UnaryKind::abs}))),
      ElementsAre("abs mock0"));
}

// ---- Back ends' other parts ----

TEST(Backends, AreChosenAndConfiguredOnlyByKnownNames) {
  const auto make = [](const Options& options) {
    return [=] { make_runtime(options, built_in_backends()); };
  };
  EXPECT_THAT(make({.backends = {"npu"}}), fails_with("there is no back end \"npu\"; choose from"));
  EXPECT_THAT(make({.backends = {}}), fails_with("empty"));
  EXPECT_THAT(make({.backends = {"reference", "reference"}}), fails_with("twice"));
  EXPECT_THAT(make({.backend_options = {{"reference", {{"speed", "1"}}}}}),
              fails_with("no option \"speed\""));
  EXPECT_THAT(make({.backend_options = {{"npu", {}}}}), fails_with("not among the back ends"));

  BackendInfo absent{.id = "absent",
                     .unavailable_because = [] { return "no device was found"; },
                     .make = [](const Options&, const BackendOptionValues&) { return nullptr; }};
  register_backend(absent);
  EXPECT_THAT(make({.backends = {"absent"}}), fails_with("no device was found"));
  EXPECT_EQ(list_backends().back().unavailable_because, "no device was found");
  EXPECT_THAT([&] { register_backend(absent); }, fails_with("is taken"));
  absent.id = "Two words";
  EXPECT_THAT([&] { register_backend(absent); }, fails_with("lower-case"));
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

TEST(Backends, ShareUploadsBetweenPlansAndLeaveNothingInASharedPool) {
  Builder builder{Context()};
  const ValueId x = builder.unary(UnaryKind::abs, builder.input(floats));
  const ValueId y = builder.binary(BinaryKind::add, x, 2.0);
  const Graph graph = std::move(builder).finish({y});
  const auto allocator = std::make_shared<CountingAllocator>();
  Options options = options_for({{.memory = Memory::padded, .allocator = allocator}});
  options.pool = std::make_shared<MemoryPool>();
  {
    const auto runtime = make_runtime(options, built_in_backends());
    const Plan first(Context(), runtime, graph);
    const Plan second(Context(), runtime, graph);
    EXPECT_EQ(allocator->calls, 1);
    EXPECT_TRUE(same_bits(run(first, {Tensor(floats)}), run(second, {Tensor(floats)})));
    EXPECT_EQ(allocator->calls, 2);
    EXPECT_EQ(first.report().memory.blocks.at(0).memory, "mock0");
  }
  EXPECT_EQ(allocator->live_bytes, 0);
}

TEST(Backends, AFailedRunDrainsItsQueueAndLeavesThePlanUsable) {
  int countdown = 2;
  const auto fail_once = [&](const Operands&) {
    if (--countdown == 0) throw std::runtime_error("device lost");
  };
  Options options = options_for({{.asynchronous = true, .on_run = fail_once}});
  options.pool = std::make_shared<MemoryPool>();
  const Plan plan(Context(), make_runtime(options, built_in_backends()), sandwich());
  const std::vector inputs{Tensor(floats)};
  EXPECT_THAT([&] { run(plan, {Tensor(floats)}); },
              fails_with("negate on back end mock0: device lost"));
  EXPECT_TRUE(same_bits(run(plan, inputs), evaluate_graph(sandwich(), inputs)));
  EXPECT_EQ(options.pool->arena_count(), 1);
}

TEST(Profile, HasStepsCopiesSynchronisationAndTheBackEndsOwnEvents) {
  const Mock mock{.memory = Memory::padded, .asynchronous = true, .supports = named("negate")};
  const Plan plan(Context(), make_runtime(options_for({mock}), built_in_backends()), sandwich());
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

TEST(Dot, ShowsAnyNameAsText) {
  const PlanReport report{.tensors = {{"a\"];\\N&lt;\n\xff\xc3\xa9", floats}}, .inputs = {0}};
  EXPECT_THAT(to_dot(report), HasSubstr(R"(label="a\"];\\N&amp;lt;\\x0a\\xffé")"));
}

}  // namespace
}  // namespace ulna::test
