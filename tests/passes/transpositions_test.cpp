#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, ResidualBlockKeepsTranspositionsOnlyAtItsEnds) {
  ValueId x = net.channels_first_conv(image, 8);
  x = net.binary(multiply, x, net.weights({8, 1, 1}));
  x = net.clamp(net.binary(add, x, net.weights({8, 1, 1})), relu);
  x = net.binary(add, net.channels_first_conv(x, 8), image);
  x = net.concat({net.slice(x, 1, 0, 3), net.channels_first_conv(x, 2)}, 1);
  x = net.channels_first_conv(net.add(op::Softmax{1}, {x}), 2);
  EXPECT_EQ(simplified(x), "view conv conv add view conv concat softmax conv view");
}

TEST_F(Passes, SqueezeAndExciteNeedsNoTranspositionInside) {
  const ValueId x = net.channels_first_conv(image, 8);
  ValueId gate = net.add(op::Reduce{ReduceKind::mean, Axes::range(2, 4)}, {x});
  gate = net.channels_first_conv(net.clamp(net.channels_first_conv(gate, 2), relu), 8);
  const ValueId y = net.binary(multiply, x, net.unary(UnaryKind::sigmoid, gate));
  EXPECT_EQ(simplified(y), "view conv reduce_mean conv conv sigmoid multiply view");
}

TEST_F(Passes, ChannelShuffleStaysChannelsLast) {
  ValueId x = net.reshape(net.channels_first_conv(image, 6), {1, 2, 3, 6, 4});
  x = net.reshape(net.transpose(x, {0, 2, 1, 3, 4}), {1, 6, 6, 4});
  EXPECT_EQ(simplified(net.channels_first_conv(x, 2)), "view conv reshape view reshape conv view");
  EXPECT_EQ(result.nodes[3].as<op::View>()->axes, (Shape{0, 1, 2, 4, 3}));
}

TEST_F(Passes, TranspositionsMergeAcrossAReshapeThatSplitsOrJoinsAxes) {
  const ValueId split = net.reshape(net.transpose(image, {0, 2, 3, 1}), {1, 3, 2, 4, 2, 4});
  const ValueId joined = net.reshape(net.transpose(split, {0, 4, 1, 3, 2, 5}), {1, 6, 4, 8});
  EXPECT_EQ(simplified(net.transpose(joined, {0, 3, 1, 2})), "reshape view reshape");
}

TEST_F(Passes, TranspositionsStayApartAcrossAReshapeThatMixesAxes) {
  const ValueId mixed = net.reshape(net.transpose(image, {0, 2, 3, 1}), {1, 6, 8, 4});
  EXPECT_EQ(simplified(net.transpose(mixed, {0, 3, 2, 1})), "view reshape view");
}

TEST_F(Passes, TranspositionsDoNotMultiply) {
  const ValueId x = net.transpose(image, {0, 3, 1, 2});
  EXPECT_EQ(simplified({net.unary(UnaryKind::exp, x), net.unary(UnaryKind::sin, x)}),
            "view exp sin");
  EXPECT_EQ(simplified(net.binary(add, x, net.floats({1, 4, 8, 6}))), "view add");
}

}  // namespace
}  // namespace ulna::test
