#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Products, ConvolutionWithStridePaddingDilationAndGroups) {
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

TEST(Products, TransposedConvolutionCropsAndExtends) {
  Window window = Window::dense({1, 3});
  window.stride = {1, 2};
  window.pad_before = {0, 1};
  window.pad_after = {0, -1};
  EXPECT_EQ(result(op::TransposedConv{window},
                   {floats({1, 1, 2, 1}, {1, 10}), floats({1, 1, 3, 1}, {1, 2, 3})}),
            (Values{2, 13, 20, 30, 0}));
}

TEST(Products, QuantizedProductRescalesEachChannelWithTiesToEven) {
  // Centred, the input is (2, 3), and the sums with bias are 5, 7 and 500.
  const Encoding channels{DataType::int8, {{0.5F, 0.5F, 1}, {0, 1, 0}, 0}};
  EXPECT_EQ(result(op::MatMul{.transposed_b = true},
                   {tensor(int8(1, -1), {1, 2}, {1, 2}),
                    tensor(channels, {3, 2}, {1, 1, 2, 2, 100, 100}), int32s({0, 2, 0})},
                   int8(1, 11)),
            (Values{13, 15, 127}));
}

TEST(Products, MatrixProductBroadcastsBatches) {
  EXPECT_EQ(
      result(op::MatMul{}, {floats({2, 1, 1, 2}, {1, 2, 3, 4}), floats({2, 2, 1}, {1, 0, 1, 1})}),
      (Values{1, 3, 3, 7}));
}

TEST(Products, RefusesWindowsThatDoNotFit) {
  const TensorInfo image = real({1, 4, 4, 6});
  const TensorInfo filter = real({2, 3, 3, 6});
  const Window window = Window::dense({3, 3});
  Window still = window;
  still.stride = {0, 1};
  expect_refusal("needs at least 2", op::Conv{window}, {image});
  expect_refusal("smaller than window", op::Conv{window}, {real({1, 2, 4, 6}), filter});
  expect_refusal("stride [0,1]", op::Conv{still}, {image, filter});
  expect_refusal("4 groups", op::Conv{window, 4}, {image, filter});
  expect_refusal("shape [2,3,3,3]", op::Conv{window, 2}, {image, filter});
  expect_refusal("shape [2]", op::Conv{window}, {image, filter, real({3})});
}

TEST(Products, RefusesMismatchedOperands) {
  const TensorInfo matrix = real({2, 3});
  expect_refusal("can't multiply", op::MatMul{}, {matrix, matrix});
}

TEST(Products, RefusesQuantisationWithoutAMeaning) {
  const TensorInfo x = quantized({2, 2});
  const TensorInfo by_rows = quantized({2, 2}, {{1, 2}, {0, 0}, 0});
  expect_refusal("output channels", op::MatMul{}, {x, by_rows});
  expect_refusal("should be int32", op::MatMul{}, {x, x, real({2})});
}

}  // namespace
}  // namespace ulna::test
