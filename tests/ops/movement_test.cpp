#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Movement, PutsEachElementInItsPlace) {
  const Tensor x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(result(op::View{{2, 2}, {1, 0}, {2, 0}, {-2, 1}}, {x}), (Values{3, 6, 1, 4}));
  EXPECT_EQ(result(op::Concat{1}, {floats({2, 1}, {8, 9}), x}), (Values{8, 1, 2, 3, 9, 4, 5, 6}));
  EXPECT_EQ(result(op::Pad{{0, 0}, {0, 1}}, {x, floats({}, {9})}),
            (Values{1, 2, 3, 9, 4, 5, 6, 9}));
}

TEST(Movement, RefusesMismatchedOperands) {
  const TensorInfo matrix = real({2, 3});
  expect_refusal("can't take shape", op::Reshape{{-2, -3}}, {matrix});
  expect_refusal("can't join", op::Concat{0}, {matrix, real({2, 2})});
  expect_refusal("negative", op::Pad{{0, -1}, {0, 0}}, {matrix, real({})});
  expect_refusal("outside axis 1", op::View{{2, 2}, {0, 1}, {0, 1}, {1, 2}}, {matrix});
  expect_refusal("not an order", op::View{{2, 2}, {0, 0}, {0, 0}, {1, 1}}, {matrix});
}

TEST(Movement, RefusesQuantisationWithoutAMeaning) {
  const TensorInfo x = quantized({2, 2});
  const TensorInfo by_rows = quantized({2, 2}, {{1, 2}, {0, 0}, 0});
  expect_refusal("same quantisation", op::Concat{}, {x, quantized({2, 2}, {1, 0})});
  expect_refusal("quantised axis", op::Reshape{{4}}, {by_rows});
}

TEST(Movement, RefusesSizesThatOverflow) {
  const int64_t huge = int64_t{1} << 40;
  EXPECT_NE(refusal(op::Pad{{INT64_MAX}, {1}}, {real({1}), real({})}), "accepted");
  EXPECT_NE(refusal(op::View{{huge}, {0}, {0}, {huge}}, {real({4})}), "accepted");
}

TEST(Movement, ViewsCarryTheirChannelsScales) {
  Builder builder{Context()};
  const ValueId x = builder.input(quantized({3, 2}, {{1, 2, 3}, {0, 0, 0}, 0}));
  const ValueId y = builder.slice(builder.transpose(x, {1, 0}), 1, 2, 2, -2);
  EXPECT_TRUE(builder.info(y).quantization == Quantization({3, 1}, {0, 0}, 1));
}

}  // namespace
}  // namespace ulna::test
