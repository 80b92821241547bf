#include <map>

#include "base/text.hpp"
#include "ops/op.hpp"
#include "tests/runtime/support.hpp"

namespace ulna::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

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
  EXPECT_THAT([&] { Plan(Context(), runtime_for(options), sandwich()); },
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
        [&] { Plan(Context(), runtime_for(options_for({{.rewrite = rewrite}})), sandwich()); },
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

TEST(Operators, AttentionThatMasksKeysIsOfVersion2) {
  EXPECT_EQ(Op(op::Attention{.zero_undefined_rows = true}).version(3), 1);
  EXPECT_EQ(Op(op::Attention{.masked_below = -1e30F}).version(3), 2);
  EXPECT_EQ(Op(op::Attention{.zero_masked_rows = true}).version(3), 2);
}

}  // namespace
}  // namespace ulna::test
