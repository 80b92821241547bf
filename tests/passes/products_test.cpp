#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, ChannelArithmeticFoldsIntoAProduct) {
  ValueId x = net.add(op::MatMul{}, {net.reshape(image, {48, 4}), net.weights({4, 5})});
  x = net.binary(subtract, net.reshape(x, {8, 6, 5}), net.weights({5}));
  EXPECT_EQ(simplified(net.clamp(net.binary(divide, x, 3), relu)), "reshape mat_mul reshape");
}

TEST_F(Passes, ArithmeticThatWouldChangeTheResultDoesNotFold) {
  const ValueId x = net.conv(image, 4);
  EXPECT_EQ(simplified(net.binary(multiply, net.clamp(x, relu), -2)), "conv multiply");
  EXPECT_EQ(simplified(net.binary(multiply, x, HUGE_VAL)), "conv multiply");
  EXPECT_EQ(simplified(net.binary(add, x, net.weights({6, 1}))), "conv add");
  EXPECT_EQ(simplified(net.binary(subtract, net.weights({4}), x)), "conv subtract");
  EXPECT_EQ(simplified({x, net.clamp(x, relu)}), "conv clamp");
  EXPECT_EQ(simplified(net.binary(add, net.conv(quantized({1, 2, 2, 4}), 4), 9)), "conv add");
}

TEST_F(Passes, IntegerSumsTakeAnAdditionIntoAComputedBias) {
  const Encoding sum{DataType::int32};
  const ValueId x = net.input({DataType::uint8, {3, 4}});
  const ValueId addends = net.input({DataType::int32, {5}});
  const auto added_to = [&](ValueId bias) {
    const ValueId sums =
        net.add(op::MatMul{}, {x, net.weights({4, 5}, {DataType::int8}), bias}, sum);
    return simplified(net.binary(add, sums, addends));
  };
  EXPECT_EQ(added_to(net.input({DataType::int32, {5}})), "add mat_mul");
  EXPECT_EQ(added_to(net.weights({5}, sum)), "mat_mul add");
}

TEST_F(Passes, FoldedWeightsAreLazyAndSharedBetweenShapes) {
  int fills = 0;
  const TensorInfo info{DataType::float32, {16, 16}};
  const Constant weights =
      Constant::derived(Key::unique(), info.bytes(), [&](const Context&, auto memory) {
        std::ranges::fill(memory, std::byte{0});
        ++fills;
      });
  const auto folded_for = [&](int64_t rows) {
    Network scaled;
    ValueId x =
        scaled.add(op::MatMul{}, {scaled.floats({rows, 16}), scaled.constant(info, weights)});
    x = scaled.binary(multiply, x, 2);
    const Graph graph = simplify(Context(), std::move(scaled).finish({x}), {});
    return graph[graph.nodes[0].inputs[1]].constant;
  };
  const Constant first = folded_for(1);
  EXPECT_EQ(fills, 0);
  const Buffer held = first.get(Context());
  EXPECT_EQ(folded_for(7).get(Context()).bytes.data(), held.bytes.data());
  EXPECT_EQ(fills, 1);
}

}  // namespace
}  // namespace ulna::test
