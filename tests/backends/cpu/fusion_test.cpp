// Which nodes become one step. The operator table checks the values of such steps.

#include <gtest/gtest.h>

#include "backends/built_in.hpp"
#include "base/text.hpp"
#include "graph/term.hpp"
#include "runtime/registry.hpp"
#include "tests/support/graphs.hpp"

namespace ulna::test {
namespace {

class Fusion : public testing::Test {
 protected:
  std::string steps(ValueIds outputs) const {
    const Plan plan(Context(),
                    make_runtime({.backends = {"cpu"}, .threads = 1}, built_in_backends()),
                    Network(net).finish(std::move(outputs)));
    std::vector<std::string> names;
    for (const PlanReport::Step& step : plan.report().steps) names.push_back(step.op);
    return join(names, " ");
  }
  ValueId sum(ValueId a, ValueId b) { return net.binary(BinaryKind::add, a, b); }

  Network net;
  ValueId image = net.floats({1, 4, 4, 8});
};

TEST_F(Fusion, TakesAResidualAClampAndAnActivation) {
  const ValueId clamped = net.clamp(sum(net.conv(image, 8), image), {-1, 1});
  EXPECT_EQ(steps({net.unary(UnaryKind::hard_swish, clamped)}), "conv+add+clamp+hard_swish");
}

TEST_F(Fusion, TakesAnyFunctionAndAResidualAfterIt) {
  const ValueId clamped = net.clamp(net.conv(image, 8), {0, 1});
  EXPECT_EQ(steps({sum(net.unary(UnaryKind::gelu, clamped), image)}), "conv+clamp+gelu+add");
}

TEST_F(Fusion, TakesAQuantisedResidual) {
  const Encoding bytes = int8(0.1F, 3);
  const ValueId x = net.input({bytes.type, {1, 4, 4, 8}, bytes.quantization});
  const ValueId y = net.add(op::Conv{Window::dense({1, 1})},
                            {x, net.weights({8, 1, 1, 8}, int8(0.01F, 0))}, bytes);
  EXPECT_EQ(steps({net.add(op::Binary{BinaryKind::add}, {y, x}, bytes)}), "conv+add");
}

TEST_F(Fusion, TakesAScaleAndShiftBeforeAPointwiseLayer) {
  const Term x(net, net.floats({2, 4, 4, 16}));
  const Term shifted = x * x.with(net.weights({16})) + x.with(net.weights({16}));
  EXPECT_EQ(steps({net.conv(shifted, 8)}), "multiply+add+conv");
}

TEST_F(Fusion, TakesAGateForEachImageButNotForEachLine) {
  const Term x(net, net.floats({2, 4, 4, 16}));
  const auto gated = [&](const Shape& gate) { return net.conv(x * x.with(net.floats(gate)), 8); };
  EXPECT_EQ(steps({gated({2, 4, 1, 16}), gated({2, 1, 1, 16})}), "multiply conv multiply+conv");
}

TEST_F(Fusion, ShufflesChannelsAsItJoinsThem) {
  const ValueId pairs = net.reshape(net.concat({image, net.conv(image, 8)}, 3), {1, 4, 4, 2, 8});
  EXPECT_EQ(steps({net.transpose(pairs, {0, 1, 2, 4, 3})}), "conv concat+reshape+view");
}

TEST_F(Fusion, LeavesAResultThatHasAnotherUse) {
  const ValueId y = net.conv(image, 8);
  EXPECT_EQ(steps({y, sum(y, image)}), "conv add");
}

TEST_F(Fusion, GivesASumOfTwoProductsToOneOfThem) {
  const ValueId first = net.conv(image, 8);
  EXPECT_EQ(steps({sum(first, net.conv(image, 8))}), "conv conv+add");
}

TEST_F(Fusion, AddsANarrowResidualInPlaceOfOneThatIsPaddedWithZeros) {
  const auto padded_with = [&](double fill) {
    const ValueId wide =
        net.add(op::Pad{{0, 0, 0, 0}, {0, 0, 0, 8}}, {image, net.scalar_like(image, fill)});
    return steps({sum(net.conv(image, 16), wide)});
  };
  EXPECT_EQ(padded_with(0), "conv+pad+add");
  EXPECT_TRUE(padded_with(1).ends_with("pad conv+add"));
}

TEST_F(Fusion, MakesTwoStepsOfAGatedMlpWithItsNormAndResidual) {
  const Term x(net, net.floats({3, 64}));
  const auto project = [&](Term rows) {
    return rows.apply(op::MatMul{}, {x.with(net.weights({64, 64}, {DataType::float16})).widen()});
  };
  const Term normal = x.apply(op::Normalize{Axes::only(1), 1e-5F, false});
  const Term gate = project(normal);
  const Term up = project(normal);
  const Term y = x + project(gate.apply(UnaryKind::swish) * up);
  EXPECT_EQ(steps({y}), "normalize+mat_mul+mat_mul+swish+multiply mat_mul+add");
  EXPECT_EQ(steps({y, normal}), "normalize mat_mul+mat_mul+swish+multiply mat_mul+add");
  EXPECT_EQ(steps({y, gate}), "normalize mat_mul mat_mul swish+multiply mat_mul+add");
}

TEST_F(Fusion, JoinsElementWiseNodesOfOneShape) {
  const Term x(net, image);
  const Term wave = (x * 3).apply(UnaryKind::sin);
  const Term y = x + wave * wave;
  EXPECT_EQ(steps({y}), "multiply+sin+multiply+add");
  EXPECT_EQ(steps({y, wave}), "multiply+sin multiply+add");
}

TEST_F(Fusion, ComputesAFunctionOfARowOnceForAllPixels) {
  const Term x(net, image);
  EXPECT_EQ(steps({x * x.with(net.floats({8})).apply(UnaryKind::exp)}), "exp multiply");
}

TEST_F(Fusion, RunsLargeLayersDepthFirst) {
  EXPECT_EQ(steps({net.conv(net.conv(net.floats({1, 512, 128, 8}), 64), 8)}), "conv+conv");
}

TEST_F(Fusion, CutsALongSequenceAtItsSmallestTensor) {
  ValueId x = net.floats({1, 512, 128, 8});
  for (int i = 1; i <= 14; ++i) x = net.conv(x, i == 5 ? 4 : 8);
  EXPECT_TRUE(steps({x}).starts_with("conv+conv+conv+conv+conv conv+"));
}

}  // namespace
}  // namespace ulna::test
