#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Normalization, Softmax) {
  const double log3 = std::log(3);
  EXPECT_THAT(result(op::Softmax{0}, {floats({2, 2}, {0, 1000, log3, 1000})}),
              near({0.25, 0.5, 0.75, 0.5}));
  EXPECT_THAT(result(op::Softmax{0, 2, true}, {floats({2}, {0, log3})}),
              near({std::log(0.1), std::log(0.9)}));
  EXPECT_EQ(
      result(op::Softmax{0}, {tensor(int8(log3, 0), {3}, {1, 2, -128})}, int8(1.0F / 256, -128)),
      (Values{-64, 64, -128}));
}

TEST(Normalization, CentresScalesAndShifts) {
  const Tensor x = floats({2}, {1, 7});
  EXPECT_THAT(result(op::Normalize{Axes::only(0), 7}, {x, floats({}, {4}), floats({2}, {0, 1})}),
              near({-3, 4}));
  EXPECT_THAT(result(op::Normalize{Axes::only(0), 0, false}, {x}), near({0.2, 1.4}));
}

TEST(Normalization, RefusesMismatchedOperands) {
  const TensorInfo matrix = real({2, 3});
  expect_refusal("no axis 2", op::Softmax{2}, {matrix});
}

}  // namespace
}  // namespace ulna::test
