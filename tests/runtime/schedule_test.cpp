#include <array>

#include "base/text.hpp"
#include "tests/runtime/support.hpp"

namespace ulna::test {
namespace {

using Memory = Mock::Memory;
using testing::ElementsAre;

std::vector<std::string> edges_of(const PlanReport& report) {
  constexpr std::array names{"direct", "import", "copy"};
  std::vector<std::string> edges;
  edges.reserve(report.edges.size());
  for (const PlanReport::Edge& edge : report.edges) {
    edges.push_back(text("{} {} {}", edge.from, names[static_cast<int>(edge.transfer)], edge.to));
  }
  return edges;
}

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
                  runtime_for(options_for({{.memory = Memory::importing, .on_run = note}})),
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

}  // namespace
}  // namespace ulna::test
