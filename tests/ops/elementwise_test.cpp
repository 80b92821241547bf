#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Elementwise, BoundsBeyondATypeLimitNothing) {
  for (const DataType type : {DataType::boolean, DataType::uint8, DataType::int16, DataType::int64,
                              DataType::uint64, DataType::float16}) {
    const Tensor x = tensor({type}, {2}, {0, 1});
    EXPECT_EQ(result(op::Clamp{{.max = 0}}, {x}), (Values{0, 0})) << to_string(type);
    EXPECT_EQ(result(op::Clamp{{.min = 1}}, {x}), (Values{1, 1})) << to_string(type);
    EXPECT_EQ(result(op::Clamp{{-1e30, 1e30}}, {x}), (Values{0, 1})) << to_string(type);
  }
}

TEST(Elementwise, IntegerDivisionNeverTraps) {
  const std::vector operands{int32s({7, -7, 7, -0x1p31}), int32s({2, 2, -2, -1})};
  EXPECT_EQ(result(op::Binary{BinaryKind::divide}, operands), (Values{3, -3, -3, -0x1p31}));
  EXPECT_EQ(result(op::Binary{BinaryKind::floor_divide}, operands), (Values{3, -4, -4, -0x1p31}));
  EXPECT_EQ(result(op::Binary{BinaryKind::remainder}, operands), (Values{1, -1, 1, 0}));
  EXPECT_EQ(result(op::Binary{BinaryKind::modulo}, operands), (Values{1, 1, -1, 0}));
  EXPECT_THROW(result(op::Binary{BinaryKind::divide}, {int32s({1}), int32s({0})}), Error);
}

TEST(Elementwise, QuantizedArithmetic) {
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

TEST(Elementwise, CastSaturatesFloatsAndWrapsIntegers) {
  const Tensor x = floats({5}, {2.5, -3.5, 1e30, -HUGE_VAL, NAN});
  EXPECT_EQ(result(op::Cast{}, {x}, Encoding{DataType::int8}), (Values{2, -3, 127, -128, 0}));
  EXPECT_EQ(result(op::Cast{}, {int32s({257, -1})}, Encoding{DataType::uint8}), (Values{1, 255}));
}

TEST(Elementwise, RefusesMismatchedOperands) {
  const TensorInfo matrix = real({2, 3});
  const TensorInfo index{DataType::int64, {1, 3}};
  expect_refusal("broadcast", op::Binary{}, {matrix, real({2})});
  expect_refusal("same type", op::Binary{}, {matrix, index});
  expect_refusal("not implemented for int64", op::Unary{UnaryKind::exp}, {index});
  expect_refusal("can't be limited", op::Clamp{{1, 0}}, {matrix});
}

TEST(Elementwise, RefusesQuantisationWithoutAMeaning) {
  const TensorInfo x = quantized({2, 2});
  expect_refusal("can't change the quantisation", op::Clamp{}, {x}, int8(1, 0));
  expect_refusal("can't be limited", op::Clamp{{0.5, 2}}, {x});
}

TEST(Elementwise, RefusesSizesThatOverflow) {
  const int64_t huge = int64_t{1} << 40;
  EXPECT_NE(refusal(op::Binary{}, {real({huge, 1}), real({huge})}), "accepted");
  EXPECT_NE(refusal(op::Binary{}, {real({huge / 8, 1}), real({huge / 8})}), "accepted");
}

}  // namespace
}  // namespace ulna::test
