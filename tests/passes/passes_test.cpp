#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, SourceRoundingIsKeptOnlyWhenExact) {
  const op::Rescale rescale{.rounding = Rounding::fixed_point};
  const ValueId y = net.add(rescale, {quantized({4})}, int8(0.1F, 0));
  const Graph graph = std::move(net).finish({y});
  const auto rounding = [&](bool exact) {
    return simplify(Context(), graph, {exact}).nodes[0].as<op::Rescale>()->rounding;
  };
  EXPECT_EQ(rounding(true), Rounding::fixed_point);
  EXPECT_EQ(rounding(false), Rounding::nearest_even);
}

TEST_F(Passes, FusedNodeGoesByItsOwnSourceAndRemembersTheRest) {
  net.set_sources({0});
  ValueId x = padded(image, 0);
  net.set_sources({1});
  x = net.conv(x, 2, 3);
  net.set_sources({2});
  ASSERT_EQ(simplified(net.clamp(x, relu)), "conv");
  EXPECT_EQ(result.nodes[0].sources, (Sources{1, 2, 0}));
}

TEST_F(Passes, VeryLongChainsNeedNoDeepStack) {
  ValueId x = image;
  for (int i = 0; i < 10000; ++i) {
    net.set_sources({i});
    x = net.clamp(net.transpose(x, {0, 2, 1, 3}), relu);
  }
  EXPECT_EQ(operators_of(simplify(Context(), std::move(net).finish({x}), {})), "clamp");
}

TEST_F(Passes, ABackEndThatKnowsOnlyPlainRunningSumsGetsThose) {
  const ValueId y = net.add(op::Cumulate{ReduceKind::product, 1, true, true}, {image});
  const Graph before = Network(net).finish({y});
  const auto is_newer = [](const Node& node) { return node.op.version(node.inputs.size()) > 1; };
  result = simplify(Context(), before, {.is_unknown = is_newer});
  EXPECT_EQ(operators_of(result), "view pad cumulate view");
  expect_equivalent(before, result);
  EXPECT_EQ(simplified(y), "cumulate");
}

}  // namespace
}  // namespace ulna::test
