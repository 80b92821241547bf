#include <cmath>
#include <numbers>

#include <gmock/gmock.h>

#include <ulna/error.hpp>

#include "ops/support/portable_math.hpp"
#include "tests/support/graphs.hpp"

// Every expected value here follows from the operator's definition, or from docs/numerics.md.

namespace ulna::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

Values result(const Op& op, const std::vector<Tensor>& inputs,
              const std::optional<Encoding>& encoding = {}) {
  return values_of(test::apply(op, inputs, encoding)[0]);
}

auto near(const Values& expected) {
  return Pointwise(DoubleNear(1e-6), expected);
}

Tensor int32s(const Values& values) {
  return tensor({DataType::int32}, {std::ssize(values)}, values);
}

Tensor one_to_nine() {
  return floats({1, 3, 3, 1}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
}

TEST(Evaluate, ConvolutionWithStridePaddingDilationAndGroups) {
  const Tensor filter = floats({1, 2, 2, 1}, {1, 10, 100, 1000});
  Window window = Window::dense({2, 2});
  window.stride = {2, 2};
  window.pad_after = {1, 1};
  EXPECT_EQ(result(op::Conv{window}, {one_to_nine(), filter, floats({1}, {0.5})}),
            (Values{5421.5, 603.5, 87.5, 9.5}));
  window = Window::dense({2, 2});
  window.dilation = {2, 2};
  EXPECT_EQ(result(op::Conv{window}, {one_to_nine(), filter}), Values{9731});
  EXPECT_EQ(result(op::Conv{Window::dense({1, 1}), 2, {.max = 14}},
                   {floats({1, 1, 1, 2}, {2, 3}), floats({4, 1, 1, 1}, {1, 2, 4, 5})}),
            (Values{2, 4, 12, 14}));
}

TEST(Evaluate, BoundsBeyondATypeLimitNothing) {
  for (const DataType type : {DataType::boolean, DataType::uint8, DataType::int16, DataType::int64,
                              DataType::uint64, DataType::float16}) {
    const Tensor x = tensor({type}, {2}, {0, 1});
    EXPECT_EQ(result(op::Clamp{{.max = 0}}, {x}), (Values{0, 0})) << to_string(type);
    EXPECT_EQ(result(op::Clamp{{.min = 1}}, {x}), (Values{1, 1})) << to_string(type);
    EXPECT_EQ(result(op::Clamp{{-1e30, 1e30}}, {x}), (Values{0, 1})) << to_string(type);
  }
}

TEST(Evaluate, TransposedConvolutionCropsAndExtends) {
  Window window = Window::dense({1, 3});
  window.stride = {1, 2};
  window.pad_before = {0, 1};
  window.pad_after = {0, -1};
  EXPECT_EQ(result(op::TransposedConv{window},
                   {floats({1, 1, 2, 1}, {1, 10}), floats({1, 1, 3, 1}, {1, 2, 3})}),
            (Values{2, 13, 20, 30, 0}));
}

TEST(Evaluate, QuantizedProductRescalesEachChannelWithTiesToEven) {
  // Centred, the input is (2, 3), and the sums with bias are 5, 7 and 500.
  const Encoding channels{DataType::int8, {{0.5F, 0.5F, 1}, {0, 1, 0}, 0}};
  EXPECT_EQ(result(op::MatMul{.transposed_b = true},
                   {tensor(int8(1, -1), {1, 2}, {1, 2}),
                    tensor(channels, {3, 2}, {1, 1, 2, 2, 100, 100}), int32s({0, 2, 0})},
                   int8(1, 11)),
            (Values{13, 15, 127}));
}

TEST(Evaluate, MatrixProductBroadcastsBatches) {
  EXPECT_EQ(
      result(op::MatMul{}, {floats({2, 1, 1, 2}, {1, 2, 3, 4}), floats({2, 2, 1}, {1, 0, 1, 1})}),
      (Values{1, 3, 3, 7}));
}

TEST(Evaluate, PoolsTreatPaddingAsDocumented) {
  Window window = Window::dense({1, 2});
  window.pad_before = {0, 1};
  const Tensor row = floats({1, 1, 2, 1}, {-4, -2});
  EXPECT_EQ(result(op::Pool{PoolKind::maximum, window}, {row}), (Values{-4, -2}));
  EXPECT_EQ(result(op::Pool{PoolKind::arg_maximum, window}, {row}), (Values{0, 1}));
  EXPECT_EQ(result(op::Pool{PoolKind::average, window}, {row}), (Values{-4, -3}));
  EXPECT_EQ(result(op::Pool{PoolKind::average, window, {0, 1}, {0, 0}}, {row}), (Values{-2, -3}));
  EXPECT_EQ(result(op::Pool{PoolKind::average, window}, {tensor(int8(1, 1), {1, 1, 2, 1}, {3, 4})}),
            (Values{3, 3}));
}

TEST(Evaluate, ResizeSamplesHalfPixelCentres) {
  const Sampling doubled{.size = 4, .step = 2, .offset = -1, .denominator = 4};
  const op::Resize linear{ResizeKind::linear, {}, doubled};
  EXPECT_EQ(result(linear, {floats({1, 1, 2, 1}, {0, 10})}), (Values{0, 2.5, 7.5, 10}));
  EXPECT_EQ(result(linear, {tensor(int8(1, 0), {1, 1, 2, 1}, {0, 10})}), (Values{0, 2, 8, 10}));
  EXPECT_EQ(result(op::Resize{ResizeKind::nearest, {}, doubled}, {floats({1, 1, 2, 1}, {0, 10})}),
            (Values{0, 0, 0, 10}));
}

TEST(Evaluate, Softmax) {
  const double log3 = std::log(3);
  EXPECT_THAT(result(op::Softmax{0}, {floats({2, 2}, {0, 1000, log3, 1000})}),
              near({0.25, 0.5, 0.75, 0.5}));
  EXPECT_THAT(result(op::Softmax{0, 2, true}, {floats({2}, {0, log3})}),
              near({std::log(0.1), std::log(0.9)}));
  EXPECT_EQ(
      result(op::Softmax{0}, {tensor(int8(log3, 0), {3}, {1, 2, -128})}, int8(1.0F / 256, -128)),
      (Values{-64, 64, -128}));
}

TEST(Evaluate, NormalizeAndAttention) {
  const Tensor x = floats({2}, {1, 7});
  EXPECT_THAT(result(op::Normalize{Axes::only(0), 7}, {x, floats({}, {4}), floats({2}, {0, 1})}),
              near({-3, 4}));
  EXPECT_THAT(result(op::Normalize{Axes::only(0), 0, false}, {x}), near({0.2, 1.4}));
  // Two heads share one group. The weights are (1/4, 3/4) and (1/2, 1/2), and the mask hides 100.
  EXPECT_THAT(result(op::Attention{.scale = 0.5},
                     {floats({1, 2, 1, 1}, {2, 0}), floats({1, 1, 3, 1}, {0, std::log(3), 5}),
                      floats({1, 1, 3, 1}, {4, 8, 100}), floats({3}, {0, 0, -HUGE_VAL})}),
              near({7, 6}));
}

TEST(Evaluate, AttentionLeavesOutMaskedKeys) {
  // The first query sees two equal keys, the second none, and the third only two fills.
  constexpr double out = -HUGE_VAL;
  const op::Attention op{.masked_below = -1e29F, .zero_masked_rows = true};
  EXPECT_EQ(result(op, {floats({1, 1, 3, 1}, {1, 1, 1}), floats({1, 1, 4, 1}, {2, 2, 3e38, NAN}),
                        floats({1, 1, 4, 1}, {4, 8, 16, NAN}),
                        floats({3, 4},
                               {0, 0, -1e30, -1e30, out, out, out, out, -1e30, out, -1e30, out})}),
            (Values{6, 0, 10}));
}

TEST(Evaluate, LstmOrdersItsGates) {
  // The input gate is open, half is forgotten, the candidate is -1, and the output gate is 3/4.
  const auto outputs = test::apply(
      op::Lstm{}, {floats({1, 1, 4}, {50, -2, -50, std::log(3)}), floats({4, 1}, {0, 1, 0, 0}),
                   floats({1, 1}, {2}), floats({1, 1}, {6})});
  EXPECT_THAT(values_of(outputs[0]), near({0.75 * std::tanh(2)}));
  EXPECT_THAT(values_of(outputs[2]), near({2}));
}

TEST(Evaluate, IntegerDivisionNeverTraps) {
  const std::vector operands{int32s({7, -7, 7, -0x1p31}), int32s({2, 2, -2, -1})};
  EXPECT_EQ(result(op::Binary{BinaryKind::divide}, operands), (Values{3, -3, -3, -0x1p31}));
  EXPECT_EQ(result(op::Binary{BinaryKind::floor_divide}, operands), (Values{3, -4, -4, -0x1p31}));
  EXPECT_EQ(result(op::Binary{BinaryKind::remainder}, operands), (Values{1, -1, 1, 0}));
  EXPECT_EQ(result(op::Binary{BinaryKind::modulo}, operands), (Values{1, 1, -1, 0}));
  EXPECT_THROW(result(op::Binary{BinaryKind::divide}, {int32s({1}), int32s({0})}), Error);
}

TEST(Evaluate, QuantizedArithmetic) {
  // These stand for (0.5, 1.5, 50) and 2.
  const std::vector operands{tensor(int8(0.5, 1), {3}, {2, 4, 101}), tensor(int8(2, -1), {}, {0})};
  EXPECT_EQ(result(op::Binary{BinaryKind::add}, operands, int8(1, 1)), (Values{3, 5, 53}));
  EXPECT_EQ(result(op::Binary{BinaryKind::subtract}, operands, int8(1, 1)), (Values{-1, 1, 49}));
  EXPECT_EQ(result(op::Binary{BinaryKind::multiply}, operands, int8(0.5, 1)), (Values{3, 7, 127}));
  EXPECT_EQ(result(op::Rescale{}, {operands[0]}, int8(1, 1)), (Values{1, 3, 51}));
  EXPECT_EQ(result(op::Reduce{ReduceKind::mean, Axes::only(0)}, {operands[0]}, int8(1, 1)),
            Values{18});
  EXPECT_EQ(result(op::Dequantize{}, {operands[0]}), (Values{0.5, 1.5, 50}));
}

TEST(Evaluate, ConversionsSaturate) {
  const Tensor x = floats({5}, {2.5, -3.5, 1e30, -HUGE_VAL, NAN});
  EXPECT_EQ(result(op::Quantize{}, {x}, int8(1, 1)), (Values{3, -3, 127, -128, 1}));
  EXPECT_EQ(result(op::Quantize{Rounding::fixed_point}, {x}, int8(1, 1)),
            (Values{4, -3, 127, -128, 1}));
  EXPECT_EQ(result(op::Cast{}, {x}, Encoding{DataType::int8}), (Values{2, -3, 127, -128, 0}));
  EXPECT_EQ(result(op::Cast{}, {int32s({257, -1})}, Encoding{DataType::uint8}), (Values{1, 255}));
}

TEST(Evaluate, AlongAxes) {
  const Tensor x = floats({2, 3}, {3, 1, 3, 2, 5, 4});
  EXPECT_EQ(result(op::Reduce{ReduceKind::product, Axes::only(0)}, {x}), (Values{6, 5, 12}));
  EXPECT_EQ(result(op::Reduce{ReduceKind::maximum, Axes::only(0)}, {floats({0}, {})}),
            Values{-HUGE_VAL});
  EXPECT_EQ(result(op::Cumulate{ReduceKind::sum, 1}, {x}), (Values{3, 4, 7, 2, 7, 11}));
  EXPECT_EQ(values_of(test::apply(op::TopK{1, 2}, {x})[1]), (Values{0, 2, 1, 2}));
  EXPECT_THAT(result(op::Fourier{}, {floats({4, 2}, {1, 0, 2, 0, 3, 0, 4, 0})}),
              near({10, 0, -2, 2, -2, 0, -2, -2}));
}

TEST(Evaluate, FourierMatchesItsDefinitionAtAnyLength) {
  std::mt19937 random(1);
  for (const int64_t length : {1, 2, 7, 64, 90, 101, 134}) {
    const Tensor signal = random_tensor({DataType::float64, {length, 2}}, random);
    const Values x = values_of(signal);
    Values expected(x.size());
    for (int64_t k = 0; k < length; ++k) {
      for (int64_t i = 0; i < length; ++i) {
        const double angle = -2 * std::numbers::pi * static_cast<double>(i * k) / length;
        expected[2 * k] += x[2 * i] * std::cos(angle) - x[2 * i + 1] * std::sin(angle);
        expected[2 * k + 1] += x[2 * i] * std::sin(angle) + x[2 * i + 1] * std::cos(angle);
      }
    }
    const Tensor spectrum = test::apply(op::Fourier{}, {signal})[0];
    EXPECT_THAT(values_of(spectrum), near(expected));
    EXPECT_THAT(result(op::Fourier{.inverse = true}, {spectrum}), near(x));
  }
}

TEST(Evaluate, MovingElements) {
  const Tensor x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(result(op::View{{2, 2}, {1, 0}, {2, 0}, {-2, 1}}, {x}), (Values{3, 6, 1, 4}));
  EXPECT_EQ(result(op::Concat{1}, {floats({2, 1}, {8, 9}), x}), (Values{8, 1, 2, 3, 9, 4, 5, 6}));
  EXPECT_EQ(result(op::Pad{{0, 0}, {0, 1}}, {x, floats({}, {9})}),
            (Values{1, 2, 3, 9, 4, 5, 6, 9}));
  EXPECT_EQ(result(op::Gather{1, 1}, {x, indices({2}, {-1, 0})}), (Values{3, 4}));
  EXPECT_EQ(result(op::GatherElements{0}, {x, indices({1, 3}, {1, 0, 1})}), (Values{4, 2, 6}));
  EXPECT_EQ(result(op::GatherSlices{}, {x, indices({1, 2}, {1, 1})}), Values{5});
  EXPECT_EQ(result(op::ScatterElements{ScatterKind::add, 1},
                   {x, indices({1, 2}, {2, 2}), floats({1, 2}, {10, 20})}),
            (Values{1, 2, 33, 4, 5, 6}));
  EXPECT_THROW(result(op::Gather{0}, {x, indices({}, {2})}), Error);
}

TEST(Evaluate, SuppressionSkipsOverlapsAndLowScores) {
  const Tensor boxes = floats({1, 4, 4}, {0, 0, 2, 2, 2, 1.9, 0, 0, 5, 5, 6, 6, 8, 8, 9, 9});
  const auto outputs = test::apply(
      op::SuppressOverlaps{3},
      {boxes, floats({1, 1, 4}, {0.8, 0.9, 0.7, 0.1}), floats({1}, {0.5}), floats({1}, {0.2})});
  EXPECT_EQ(values_of(outputs[0]), (Values{0, 0, 1, 0, 0, 2, 0, 0, 0}));
  EXPECT_EQ(values_of(outputs[1]), Values{2});
}

TEST(PortableMath, AgreesWithTheCLibrary) {
  const auto expect_close = [](double actual, double expected) {
    EXPECT_NEAR(actual, expected, 1e-14 * std::fabs(expected));
  };
  for (int step = -300; step <= 65; ++step) {
    const double size = std::exp(0.1 * step);
    expect_close(portable::log(size), std::log(size));
    expect_close(portable::log1p(size), std::log1p(size));
    for (const double x : {size, -size}) {
      expect_close(portable::exp(x), std::exp(x));
      expect_close(portable::expm1(x), std::expm1(x));
      expect_close(portable::tanh(x), std::tanh(x));
      expect_close(portable::erf(x), std::erf(x));
    }
  }
}

}  // namespace
}  // namespace ulna::test
