#include <gmock/gmock.h>

#include <ulna/error.hpp>

#include "ops/op.hpp"
#include "ops/shapes.hpp"
#include "tests/support/graphs.hpp"

namespace ulna::test {
namespace {

TensorInfo real(const Shape& shape) {
  return {DataType::float32, shape};
}

TensorInfo quantized(const Shape& shape, const Quantization& quantization = {0.5F, 0}) {
  return {DataType::int8, shape, quantization};
}

/// The message with which the operands are refused.
std::string refusal(const Op& op, const std::vector<TensorInfo>& inputs,
                    const std::optional<Encoding>& encoding = {}) {
  Builder builder{Context()};
  ValueIds ids(inputs.size());
  try {
    std::ranges::transform(inputs, ids.begin(), [&](auto& info) { return builder.input(info); });
    builder.add(op, ids, encoding);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

void expect_refusal(std::string_view words, const Op& op, const std::vector<TensorInfo>& inputs,
                    const std::optional<Encoding>& encoding = {}) {
  EXPECT_THAT(refusal(op, inputs, encoding),
              testing::AllOf(testing::StartsWith(op.title()), testing::HasSubstr(words)));
}

TEST(ShapeRules, RefuseWindowsThatDoNotFit) {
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
  expect_refusal("1 spatial axes", op::Pool{.window = Window::dense({3})}, {real({1, 4, 6})});
  expect_refusal("denominator", op::Resize{.rows = {.denominator = 0}}, {image});
}

TEST(ShapeRules, RefuseMismatchedOperands) {
  const TensorInfo matrix = real({2, 3});
  const TensorInfo index{DataType::int64, {1, 3}};
  expect_refusal("can't multiply", op::MatMul{}, {matrix, matrix});
  expect_refusal("broadcast", op::Binary{}, {matrix, real({2})});
  expect_refusal("same type", op::Binary{}, {matrix, index});
  expect_refusal("not implemented for int64", op::Unary{UnaryKind::exp}, {index});
  expect_refusal("no axis 2", op::Softmax{2}, {matrix});
  expect_refusal("can't take shape", op::Reshape{{-2, -3}}, {matrix});
  expect_refusal("can't join", op::Concat{0}, {matrix, real({2, 2})});
  expect_refusal("negative", op::Pad{{0, -1}, {0, 0}}, {matrix, real({})});
  expect_refusal("outside axis 1", op::View{{2, 2}, {0, 1}, {0, 1}, {1, 2}}, {matrix});
  expect_refusal("not an order", op::View{{2, 2}, {0, 0}, {0, 0}, {1, 1}}, {matrix});
  expect_refusal("4 elements", op::TopK{1, 4}, {matrix});
  expect_refusal("int32 or int64", op::Gather{}, {matrix, matrix});
  expect_refusal("tuples", op::GatherSlices{}, {matrix, index});
  expect_refusal("can't be limited", op::Clamp{{1, 0}}, {matrix});
}

TEST(ShapeRules, RefuseQuantisationWithoutAMeaning) {
  const TensorInfo x = quantized({2, 2});
  const TensorInfo by_rows = quantized({2, 2}, {{1, 2}, {0, 0}, 0});
  expect_refusal("output channels", op::MatMul{}, {x, by_rows});
  expect_refusal("should be int32", op::MatMul{}, {x, x, real({2})});
  expect_refusal("same quantisation", op::Concat{}, {x, quantized({2, 2}, {1, 0})});
  expect_refusal("quantised axis", op::Reshape{{4}}, {by_rows});
  expect_refusal("zero point 200", op::Quantize{}, {real({2})}, int8(1, 200));
  expect_refusal("too small", op::Rescale{}, {x}, int8(1e-44F, 0));
  expect_refusal("can't change the quantisation", op::Clamp{}, {x}, int8(1, 0));
  expect_refusal("can't be limited", op::Clamp{{0.5, 2}}, {x});
}

TEST(ShapeRules, RefuseSizesThatOverflow) {
  const int64_t huge = int64_t{1} << 40;
  EXPECT_NE(refusal(op::Binary{}, {real({huge, 1}), real({huge})}), "accepted");
  EXPECT_NE(refusal(op::Binary{}, {real({huge / 8, 1}), real({huge / 8})}), "accepted");
  EXPECT_NE(refusal(op::Pad{{INT64_MAX}, {1}}, {real({1}), real({})}), "accepted");
  EXPECT_NE(refusal(op::View{{huge}, {0}, {0}, {huge}}, {real({4})}), "accepted");
}

TEST(ShapeRules, RefuseIntegerResizesThatOverflow) {
  const int64_t huge = int64_t{1} << 40;
  const auto verdict = [](Sampling rows, Sampling columns, int64_t height = 2) {
    return refusal(op::Resize{ResizeKind::linear, rows, columns, Rounding::fixed_point},
                   {quantized({1, height, 2, 1})});
  };
  const Sampling doubled{4, 512, 0, 1024};
  EXPECT_EQ(verdict(doubled, doubled), "accepted");
  EXPECT_NE(verdict({4, 1, 0, huge}, doubled), "accepted");
  EXPECT_NE(verdict({4, 1, 0, huge}, {4, 1, 0, 1}, 1 << 24), "accepted");
  EXPECT_NE(verdict({4, huge, 0, 1}, {4, huge, 0, 1}), "accepted");
}

TEST(ShapeRules, ViewsCarryTheirChannelsScales) {
  Builder builder{Context()};
  const ValueId x = builder.input(quantized({3, 2}, {{1, 2, 3}, {0, 0, 0}, 0}));
  const ValueId y = builder.slice(builder.transpose(x, {1, 0}), 1, 2, 2, -2);
  EXPECT_TRUE(builder.info(y).quantization == Quantization({3, 1}, {0, 0}, 1));
}

TEST(Builder, FoldsConstantsAndSharesBytesThatDoNotMove) {
  Network net;
  const ValueId filter = net.weights({8, 8, 1, 1});
  const ValueId moved = net.transpose(filter, {0, 2, 3, 1});
  EXPECT_TRUE(net[moved].constant.key() == net[filter].constant.key());
  ValueId sum = net.broadcast(net.scalar({}, 0), {100});
  for (int i = 0; i < 1000; ++i) sum = net.binary(BinaryKind::add, sum, 1);
  EXPECT_EQ(net.read_reals(sum), Values(100, 1000));
  EXPECT_TRUE(std::move(net).finish({sum}).nodes.empty());
}

}  // namespace
}  // namespace ulna::test
