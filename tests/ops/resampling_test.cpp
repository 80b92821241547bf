#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Resampling, ResizeSamplesHalfPixelCentres) {
  const Sampling doubled{.size = 4, .step = 2, .offset = -1, .denominator = 4};
  const op::Resize linear{ResizeKind::linear, {}, doubled};
  EXPECT_EQ(result(linear, {floats({1, 1, 2, 1}, {0, 10})}), (Values{0, 2.5, 7.5, 10}));
  EXPECT_EQ(result(linear, {tensor(int8(1, 0), {1, 1, 2, 1}, {0, 10})}), (Values{0, 2, 8, 10}));
  EXPECT_EQ(result(op::Resize{ResizeKind::nearest, {}, doubled}, {floats({1, 1, 2, 1}, {0, 10})}),
            (Values{0, 0, 0, 10}));
}

TEST(Resampling, RefusesWindowsThatDoNotFit) {
  const TensorInfo image = real({1, 4, 4, 6});
  expect_refusal("denominator", op::Resize{.rows = {.denominator = 0}}, {image});
}

TEST(Resampling, RefusesIntegersThatWouldOverflow) {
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

}  // namespace
}  // namespace ulna::test
