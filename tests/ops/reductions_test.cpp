#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Reductions, GoAlongTheirAxes) {
  const Tensor x = floats({2, 3}, {3, 1, 3, 2, 5, 4});
  EXPECT_EQ(result(op::Reduce{ReduceKind::product, Axes::only(0)}, {x}), (Values{6, 5, 12}));
  EXPECT_EQ(result(op::Reduce{ReduceKind::maximum, Axes::only(0)}, {floats({0}, {})}),
            Values{-HUGE_VAL});
  EXPECT_EQ(result(op::Cumulate{ReduceKind::sum, 1}, {x}), (Values{3, 4, 7, 2, 7, 11}));
  EXPECT_EQ(values_of(test::apply(op::TopK{1, 2}, {x})[1]), (Values{0, 2, 1, 2}));
}

TEST(Reductions, RefusesMismatchedOperands) {
  const TensorInfo matrix = real({2, 3});
  expect_refusal("4 elements", op::TopK{1, 4}, {matrix});
}

}  // namespace
}  // namespace ulna::test
