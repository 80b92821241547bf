#include "passes/passes.hpp"

#include <gtest/gtest.h>

#include "tests/support/graphs.hpp"

namespace ulna::test {
namespace {

using enum BinaryKind;

constexpr Bounds relu{.min = 0};

class Passes : public testing::Test {
 protected:
  /// The operators left after the passes, which must not have changed the outputs.
  std::string simplified(ValueIds outputs, double tolerance = 1e-5) {
    const Graph before = Network(net).finish(std::move(outputs));
    result = simplify(Context(), before, {.exact = true});
    expect_equivalent(before, result, tolerance);
    return operators_of(result);
  }
  std::string simplified(ValueId output) { return simplified(ValueIds{output}); }

  ValueId quantized(const Shape& shape) { return net.input({DataType::int8, shape, {0.05F, 3}}); }
  ValueId padded(ValueId x, double fill, const Shape& amounts = {0, 1, 1, 0}) {
    return net.add(op::Pad{amounts, amounts}, {x, net.scalar_like(x, fill)});
  }
  ValueId pool(PoolKind kind, ValueId x) {
    return net.add(op::Pool{kind, Window::dense({3, 3})}, {x});
  }

  Network net;
  ValueId image = net.floats({1, 8, 6, 4});
  Graph result;
};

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

TEST_F(Passes, DeadAndIdleNodesGo) {
  net.conv(image, 2);
  EXPECT_EQ(simplified(padded(net.binary(multiply, image, 1), 0, {0, 0, 0, 0})), "");
  EXPECT_EQ(result.values.size(), 1);
  EXPECT_EQ(simplified(net.concat({net.floats({1, 0, 6, 4}), image}, 1)), "");
}

TEST_F(Passes, DuplicatesMergeUnlessTheyDiffer) {
  const auto branch = [&](double shift, UnaryKind kind) {
    return net.unary(kind, net.binary(add, image, shift));
  };
  EXPECT_EQ(simplified({branch(2, UnaryKind::exp), branch(2, UnaryKind::exp),
                        branch(2, UnaryKind::sin), branch(3, UnaryKind::exp)}),
            "add exp sin add exp");
}

TEST_F(Passes, ViewsAndReshapesMerge) {
  EXPECT_EQ(simplified(net.slice(net.slice(image, 1, 7, 4, -2), 1, 1, 2)), "view");
  EXPECT_EQ(simplified(net.reshape(net.reshape(image, {192}), {2, 96})), "reshape");
  EXPECT_EQ(simplified(net.transpose(image, {1, 0, 2, 3})), "reshape");
  EXPECT_EQ(simplified(net.add(op::Gather{1}, {image, net.constant(indices({}, {-1}))})),
            "view reshape");
  EXPECT_EQ(
      simplified(net.binary(add, image, net.broadcast(net.floats({1, 1, 6, 1}), {1, 8, 6, 4}))),
      "add");
}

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

TEST_F(Passes, TranspositionsDoNotMultiply) {
  const ValueId x = net.transpose(image, {0, 3, 1, 2});
  EXPECT_EQ(simplified({net.unary(UnaryKind::exp, x), net.unary(UnaryKind::sin, x)}),
            "view exp sin");
  EXPECT_EQ(simplified(net.binary(add, x, net.floats({1, 4, 8, 6}))), "view add");
}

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

TEST_F(Passes, FusedNodeGoesByItsOwnSourceAndRemembersTheRest) {
  net.set_sources({0});
  ValueId x = padded(image, 0);
  net.set_sources({1});
  x = net.conv(x, 2, 3);
  net.set_sources({2});
  ASSERT_EQ(simplified(net.clamp(x, relu)), "conv");
  EXPECT_EQ(result.nodes[0].sources, (Sources{1, 2, 0}));
}

TEST_F(Passes, PaddingFoldsOnlyWhereItMeansTheSame) {
  EXPECT_EQ(simplified(net.channels_first_conv(padded(image, 0, {0, 0, 1, 1}), 2, 3)),
            "view conv view");
  EXPECT_EQ(simplified(net.conv(padded(image, 1), 2, 3)), "pad conv");
  EXPECT_EQ(simplified(net.conv(padded(quantized({1, 4, 4, 2}), 3), 2, 3)), "conv");
  EXPECT_EQ(simplified(net.conv(padded(quantized({1, 4, 4, 2}), 0), 2, 3)), "pad conv");
  EXPECT_EQ(simplified(pool(PoolKind::average, padded(image, 0))), "average_pool");
  EXPECT_EQ(simplified(pool(PoolKind::maximum, padded(image, 0))), "pad max_pool");
  EXPECT_EQ(simplified(pool(PoolKind::maximum, padded(net.clamp(image, relu), 0))),
            "clamp max_pool");
}

TEST_F(Passes, CroppingFoldsIntoATransposedConvolution) {
  const ValueId x =
      net.add(op::TransposedConv{Window::dense({3, 3})}, {image, net.weights({2, 3, 3, 4})});
  EXPECT_EQ(simplified(net.slice(net.slice(x, 1, 1, 7), 2, 2, 6)), "transposed_conv");
  EXPECT_EQ(simplified(net.slice(x, 3, 0, 1)), "transposed_conv view");
}

TEST_F(Passes, SliceOfOnePartSkipsTheConcatenation) {
  const ValueId both = net.concat({net.floats({1, 8, 6, 2}), image}, 3);
  EXPECT_EQ(simplified(net.slice(both, 3, 2, 4)), "");
  EXPECT_EQ(simplified(net.slice(both, 3, 1, 4)), "concat view");
}

TEST_F(Passes, ResidualMovesNextToItsProduct) {
  const auto projected = [&] {
    const ValueId x = net.add(op::MatMul{}, {net.reshape(image, {48, 4}), net.weights({4, 4})});
    return net.reshape(x, net.shape(image));
  };
  EXPECT_EQ(simplified(net.binary(add, projected(), image)), "reshape mat_mul add reshape");
  EXPECT_EQ(simplified(net.binary(add, projected(), projected())),
            "reshape mat_mul mat_mul add reshape");
}

TEST_F(Passes, OneHotProductBecomesAGather) {
  // Most of the random indices are out of range, on both sides.
  const ValueId tokens = net.input({DataType::int32, {3, 200, 1}});
  const ValueId classes = net.constant(tensor({DataType::int32}, {5}, {0, 1, 2, 3, 4}));
  const ValueId rows = net.cast(net.binary(equal, tokens, classes), DataType::float32);
  const ValueId x = net.add(op::MatMul{}, {rows, net.weights({5, 7})});
  EXPECT_EQ(simplified(net.clamp(net.binary(add, x, net.weights({7})), relu)),
            "reshape clamp gather reshape");
}

TEST_F(Passes, PointwiseConvolutionRunsBeforeUpsampling) {
  const auto upsampled = [&](ResizeKind kind, ValueId x, int64_t size) {
    const Sampling doubled{.size = 16, .denominator = 2};
    const ValueId large = net.add(op::Resize{kind, doubled, doubled}, {x});
    return simplified(net.clamp(net.conv(large, 3, size), relu));
  };
  EXPECT_EQ(upsampled(ResizeKind::linear, image, 1), "conv resize clamp");
  EXPECT_EQ(upsampled(ResizeKind::linear, image, 3), "resize conv");
  EXPECT_EQ(upsampled(ResizeKind::nearest, quantized({1, 8, 8, 4}), 1), "conv resize");
  EXPECT_EQ(upsampled(ResizeKind::linear, quantized({1, 8, 8, 4}), 1), "resize conv");
}

TEST_F(Passes, RepeatedPixelIsConvolvedOnce) {
  const ValueId x = net.floats({2, 8, 6, 4});
  const ValueId pixel = net.floats({2, 1, 1, 3});
  const ValueId resized = net.add(op::Resize{ResizeKind::linear, {8}, {6}}, {pixel});
  const auto projected = [&](ValueIds parts) {
    const ValueId sums = net.conv(net.concat(std::move(parts), 3), 5);
    return simplified(net.clamp(net.binary(add, sums, net.weights({5})), relu));
  };
  EXPECT_EQ(projected({resized, x}), "conv conv add");
  EXPECT_EQ(projected({x, net.broadcast(pixel, {2, 8, 6, 3}), x}), "conv concat conv add");
  EXPECT_EQ(projected({x, net.broadcast(net.floats({2, 1, 6, 3}), {2, 8, 6, 3})}),
            "view concat conv");
}

TEST_F(Passes, ChainsOfConcatenationsAndScalingsMerge) {
  EXPECT_EQ(simplified(net.concat({image, net.concat({image, image}, 2)}, 2)), "concat");
  const auto scaled = [&](double first, ValueId second) {
    return simplified(net.binary(multiply, second, net.binary(multiply, image, first)));
  };
  EXPECT_EQ(scaled(3, net.weights({4})), "multiply");
  EXPECT_EQ(scaled(1e-30, net.scalar({}, 1e-30)), "multiply multiply");
}

TEST_F(Passes, PaddingReachesAOneDimensionalConvolution) {
  const ValueId x = net.reshape(padded(net.floats({1, 9, 4}), 0, {0, 2, 0}), {1, 1, 13, 4});
  EXPECT_EQ(simplified(net.add(op::Conv{Window::dense({1, 3})}, {x, net.weights({2, 1, 3, 4})})),
            "reshape conv");
}

TEST_F(Passes, DisjointClampsCompose) {
  EXPECT_EQ(simplified(net.clamp(net.clamp(image, {0, 1}), {2, 3})), "clamp");
}

TEST_F(Passes, ActivationsAreRecognised) {
  const ValueId x = net.binary(multiply, image, 5);
  const ValueId ramp = net.clamp(net.binary(add, x, 3), {0, 6});
  const ValueId below = net.clamp(net.unary(UnaryKind::negate, x), relu);
  const ValueId leak = net.binary(multiply, net.weights({4}), below);
  const auto after_scaling = [&](ValueId y) { return simplified(y).substr(sizeof "multiply"); };
  EXPECT_EQ(after_scaling(net.binary(multiply, net.unary(UnaryKind::sigmoid, x), x)), "swish");
  EXPECT_EQ(after_scaling(net.binary(divide, ramp, 6)), "hard_sigmoid");
  EXPECT_EQ(after_scaling(net.binary(divide, net.binary(multiply, x, ramp), 6)), "hard_swish");
  EXPECT_EQ(after_scaling(net.binary(multiply, x, net.binary(divide, ramp, 6))), "hard_swish");
  EXPECT_EQ(after_scaling(net.binary(divide, ramp, 5)), "add divide");
  EXPECT_EQ(after_scaling(net.binary(maximum, net.binary(multiply, x, 0.25), x)), "leaky_relu");
  EXPECT_EQ(after_scaling(net.binary(add, net.clamp(x, relu), leak)), "prelu");
  EXPECT_EQ(after_scaling(net.binary(power, x, 2)), "multiply");
  EXPECT_EQ(simplified(net.binary(minimum, net.binary(maximum, x, 0), 2)), "multiply");
}

TEST_F(Passes, NarrowFunctionsBecomeOneTable) {
  for (const DataType type : {DataType::int8, DataType::uint8, DataType::int16}) {
    const ValueId x = net.input({type, {300}, {0.05F, 3}});
    const ValueId real = net.unary(UnaryKind::sigmoid, net.add(op::Dequantize{}, {x}));
    const ValueId gate = net.add(op::Quantize{}, {real}, Encoding{type, {1.0F / 128, 0}});
    EXPECT_EQ(simplified(gate), "lookup");
    EXPECT_EQ(simplified(net.binary(multiply, x, gate)),
              type == DataType::int16 ? "lookup multiply" : "lookup");
  }
}

TEST_F(Passes, HalfFloatsRoundOnlyAtTheEndsAndAtCasts) {
  const ValueId x = net.cast(image, DataType::float16);
  const ValueId y = net.conv(net.clamp(net.conv(x, 4), relu), 2);
  EXPECT_EQ(simplified({y}, 2e-3), "cast cast conv conv cast");
  EXPECT_EQ(result.info(result.nodes[2].outputs[0]).type, DataType::float32);
  EXPECT_EQ(simplified(net.slice(x, 1, 0, 2)), "cast view");
}

TEST_F(Passes, VeryLongChainsNeedNoDeepStack) {
  ValueId x = image;
  for (int i = 0; i < 10000; ++i) {
    net.set_sources({i});
    x = net.clamp(net.transpose(x, {0, 2, 1, 3}), relu);
  }
  EXPECT_EQ(operators_of(simplify(Context(), std::move(net).finish({x}), {})), "clamp");
}

}  // namespace
}  // namespace ulna::test
