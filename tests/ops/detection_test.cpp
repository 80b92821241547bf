#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Detection, SuppressionSkipsOverlapsAndLowScores) {
  const Tensor boxes = floats({1, 4, 4}, {0, 0, 2, 2, 2, 1.9, 0, 0, 5, 5, 6, 6, 8, 8, 9, 9});
  const auto outputs = test::apply(
      op::SuppressOverlaps{3},
      {boxes, floats({1, 1, 4}, {0.8, 0.9, 0.7, 0.1}), floats({1}, {0.5}), floats({1}, {0.2})});
  EXPECT_EQ(values_of(outputs[0]), (Values{0, 0, 1, 0, 0, 2, 0, 0, 0}));
  EXPECT_EQ(values_of(outputs[1]), Values{2});
}

}  // namespace
}  // namespace ulna::test
