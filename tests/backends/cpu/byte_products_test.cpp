#include <cmath>

#include <gtest/gtest.h>

#include <ulna/session.hpp>

#include "backends/built_in.hpp"
#include "base/data_type.hpp"
#include "base/text.hpp"
#include "runtime/registry.hpp"
#include "tests/backends/table/checks.hpp"

// The quick ways of summing and rounding bytes each hold only within limits, which random operands
// seldom come near. These cases lie on both sides of those limits.

namespace ulna::test {
namespace {

struct Layer {
  Shape image;
  /// [filters, rows, columns, channels], with one channel for a depthwise layer.
  Shape window;
  Encoding input = int8(1, 0);
  Encoding weights = int8(1, 0);
  Encoding output{DataType::int32};
  Values biases{};
};

void expect_exact(const Layer& layer, const Values& inputs, const Values& weights) {
  Network net;
  ValueIds operands{net.input({layer.input.type, layer.image, layer.input.quantization}),
                    net.constant(tensor(layer.weights, layer.window, weights))};
  if (!layer.biases.empty())
    operands.push_back(net.constant(tensor({DataType::int32}, {layer.window[0]}, layer.biases)));
  const op::Conv conv{Window::dense({layer.window[1], layer.window[2]}),
                      layer.image[3] / layer.window[3]};
  const ValueId y = net.add(conv, operands, layer.output);
  const Graph graph = std::move(net).finish({y});
  const Tensor x = tensor(layer.input, layer.image, inputs);
  const Tensor expected = run(graph, {x})[0];
  for (const std::string& isa : instruction_sets()) {
    ASSERT_TRUE(agrees(run_guarded(graph, {x}, {.backends = {"cpu"}, .threads = 1, .isa = isa}),
                       expected, 0))
        << text("on {}\n{}", isa, to_string(graph));
  }
}

Values filled(const Shape& shape, double value) {
  return Values(shape.elements(), value);
}

Values drawn(Draw& draw, const Shape& shape, int64_t low, int64_t high) {
  Values values(shape.elements());
  for (double& value : values) value = draw.between(low, high);
  return values;
}

TEST(ByteProducts, TwoLowestWeightsAreExactAtAnyDistance) {
  const Layer dense{{1, 1, 9, 28}, {8, 1, 1, 28}};
  const Layer depthwise{{1, 3, 9, 8}, {8, 3, 3, 1}};
  for (const Layer& layer : {dense, depthwise}) {
    const int64_t depth = layer.window.elements() / layer.window[0];
    for (const int64_t first : {0, 5, 17}) {
      for (int64_t second = first; second < std::min(first + 11, depth); ++second) {
        Values weights = filled(layer.window, -127);
        weights[depth + first] = weights[depth + second] = -128;
        expect_exact(layer, filled(layer.image, -128), weights);
      }
    }
  }
}

TEST(ByteProducts, WeightsKeepAnyZeroPoint) {
  Draw draw(1);
  for (const int32_t zero_point : {0, 1, 127, 128, 129, 255}) {
    for (Layer layer : {Layer{{1, 4, 9, 3}, {8, 3, 3, 3}}, Layer{{1, 6, 9, 12}, {12, 5, 3, 1}}}) {
      layer.input = {DataType::uint8, {1, 7}};
      layer.weights = {DataType::uint8, {1, zero_point}};
      expect_exact(layer, filled(layer.image, 0), drawn(draw, layer.window, 1, 255));
      expect_exact(layer, drawn(draw, layer.image, 0, 255), filled(layer.window, 255));
    }
  }
}

TEST(ByteProducts, TiesGoToEvenWhateverTheZeroPoint) {
  Draw draw(2);
  for (const DataType type : {DataType::int8, DataType::uint8}) {
    for (const int32_t steps : {0, 1, 2, 127, 128, 255}) {
      for (Layer layer : {Layer{{1, 2, 11, 4}, {16, 1, 1, 4}}, Layer{{1, 4, 11, 16}, {16, 3, 3, 1}},
                          Layer{{1, 1, 11, 300}, {16, 1, 1, 300}}}) {
        layer.output = {type, {16, static_cast<int32_t>(lowest_value(type)) + steps}};
        expect_exact(layer, drawn(draw, layer.image, -9, 9), drawn(draw, layer.window, -9, 9));
      }
    }
  }
}

TEST(ByteProducts, TheLargestSumsOfEachDepthAreExact) {
  for (const int64_t depth : {64, 65, 127, 128, 129, 255, 256, 257, 512}) {
    Layer layer{{1, 1, 9, depth}, {8, 1, 1, depth}};
    layer.output = int8(static_cast<float>(depth) * 150, 0);
    for (const double weight : {-128, -127, 127})
      expect_exact(layer, filled(layer.image, -128), filled(layer.window, weight));
    layer.input = int8(1, 127);
    layer.weights = int8(0.25F, 127);
    expect_exact(layer, filled(layer.image, -128), filled(layer.window, -127));
  }
}

/// A few bursts of each row are at the limit or just past it, and the weights are as large as can
/// be.
TEST(ByteProducts, SmallInputsAreExactAtTheirLimit) {
  for (const int32_t zero_point : {0, 31, 32, 128, 255}) {
    for (const int32_t total : {-129, -128, -127, 127, 128, 129, 255, 256, 257, 258, 259, 600}) {
      Layer layer{{1, 1, 6, 392}, {64, 1, 1, 392}, {DataType::uint8, {1, zero_point}}};
      const int32_t center = zero_point < 32 ? 0 : zero_point;
      Values inputs = filled(layer.image, center);
      for (int64_t row = 0; row < layer.image[2]; ++row) {
        for (int32_t i = 0; i < 4; ++i) {
          const int32_t share = total * (i + 1) / 4 - total * i / 4;
          inputs[row * (392 + 72) + row % 2 * 2 + i / 2 * 4 + i % 2] =
              std::clamp(center + share, 0, 255);
        }
      }
      Values weights = filled(layer.window, 127);
      std::fill(weights.begin() + std::ssize(weights) / 2, weights.end(), -128);
      expect_exact(layer, inputs, weights);
    }
  }
}

TEST(ByteProducts, InputsNearTheirZeroPointMayHaveSpikes) {
  Draw draw(5);
  for (int instance = 0; instance < 60; ++instance) {
    const int64_t side = draw.one_of({1, 1, 3});
    const int64_t channels = draw.between(4, 12) * 8 - draw.one_of({0, 0, 1, 3});
    const int64_t width = draw.one_of<int64_t>({side, draw.between(4, 14)});
    Layer layer{{1, side, width, channels}, {draw.between(25, 150), side, side, channels}};
    const DataType type = draw.byte_type();
    const auto low = static_cast<int32_t>(lowest_value(type));
    const int32_t zero_point = low + draw.one_of({0, 0, 9, 40, 128, 250});
    layer.input = {type, {1, zero_point}};
    layer.weights = int8(1, draw.one_of({0, 0, -128, 5}));
    if (draw.chance()) layer.output = int8(300, 3);
    const double spikes = draw.one_of({0.0, 0.004, 0.02, 0.5});
    Values inputs = drawn(draw, layer.image, zero_point - 25, zero_point + 25);
    for (double& x : inputs)
      x = std::clamp<double>(draw.chance(spikes) ? low + draw.between(0, 255) : x, low, low + 255);
    expect_exact(layer, inputs, drawn(draw, layer.window, -128, 127));
  }
}

TEST(ByteProducts, ATallWindowTakesLittleMoreMemoryThanItsPatch) {
  Network net;
  const Encoding bytes = int8(1, -128);
  Window window = Window::dense({3, 3});
  window.dilation = window.pad_before = window.pad_after = {20, 1};
  const Shape image{1, 40, 12, 512};
  const ValueId y = net.add(op::Conv{window},
                            {net.input({bytes.type, image, bytes.quantization}),
                             net.weights({32, 3, 3, 512}, int8(1, 0))},
                            Encoding{DataType::int32});
  const Graph graph = std::move(net).finish({y});
  Draw draw(6);
  const Tensor x = tensor(bytes, image, drawn(draw, image, -128, -70));
  const Options options{.backends = {"cpu"}, .threads = 1};
  EXPECT_TRUE(agrees(run_guarded(graph, {x}, options), run(graph, {x})[0], 0));
  const Plan plan(Context(), make_runtime(options, built_in_backends()), graph);
  EXPECT_LT(plan.arena_bytes(), 3'500'000);
}

TEST(ByteProducts, HugeResultsSaturate) {
  Draw draw(3);
  for (const float scale : {16.0F, 9.0F, 8.0F, 4.0F, 1.0F, 1e-3F, 1e-30F}) {
    Layer layer{{1, 1, 17, 16}, {16, 1, 1, 16}};
    layer.output = int8(scale, draw.one_of({-128, 127}));
    expect_exact(layer, filled(layer.image, -128), filled(layer.window, draw.one_of({-127, 127})));
    expect_exact(layer, drawn(draw, layer.image, -128, 127), drawn(draw, layer.window, -127, 127));
  }
}

/// A float can't hold all of such a bias, and the bits that it drops decide some of the ties.
TEST(ByteProducts, LongBiasesKeepTheirLowBits) {
  Draw draw(4);
  for (int bits = 17; bits <= 24; ++bits) {
    const double step = std::ldexp(1, bits);
    Layer layer{{1, 1, 43, 4}, {32, 1, 1, 4}};
    layer.output = int8(static_cast<float>(step), draw.between(0, 1));
    for (int64_t i = 0; i < layer.window[0]; ++i)
      layer.biases.push_back((draw.between(-120, 120) + 0.5) * step + draw.between(-99, 99));
    expect_exact(layer, drawn(draw, layer.image, -9, 9), drawn(draw, layer.window, -9, 9));
  }
}

}  // namespace
}  // namespace ulna::test
