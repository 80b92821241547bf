#include "base/half.hpp"

#include <cmath>

#include <gtest/gtest.h>

namespace ulna {
namespace {

TEST(Float16, EveryValueSurvivesAndEveryMidpointGoesToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const double value = to_float(Float16{bits});
    const double next = to_float(Float16{static_cast<uint16_t>(bits + 1)});
    ASSERT_EQ(to_float16(-value).bits, bits | 0x8000);
    ASSERT_EQ(to_float16((value + next) / 2).bits, bits + bits % 2);
  }
  EXPECT_EQ(to_float(Float16{0x3C00}), 1);
  EXPECT_EQ(to_float(Float16{0x7BFF}), 65504);
  EXPECT_EQ(to_float(Float16{1}), 0x1p-24);
  EXPECT_EQ(to_float(to_float16(65520)), HUGE_VAL);
  EXPECT_TRUE(std::isnan(to_float(to_float16(NAN))));
}

}  // namespace
}  // namespace ulna
