#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Pooling, PoolsTreatPaddingAsDocumented) {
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

TEST(Pooling, TheZeroPointsOfALongWindowMayPass32Bits) {
  constexpr int64_t length = 70'000;
  const Tensor row =
      tensor({DataType::int16, {1, INT16_MAX}}, {1, 1, length, 1}, Values(length, 32'760));
  EXPECT_EQ(result(op::Pool{PoolKind::average, Window::dense({1, length})}, {row}), Values{32'760});
}

TEST(Pooling, RefusesWindowsThatDoNotFit) {
  expect_refusal("1 spatial axes", op::Pool{.window = Window::dense({3})}, {real({1, 4, 6})});
}

}  // namespace
}  // namespace ulna::test
