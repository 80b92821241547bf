#include "base/arithmetic.hpp"

#include <gtest/gtest.h>

#include <ulna/error.hpp>
#include <ulna/tensor.hpp>

namespace ulna {
namespace {

TEST(Arithmetic, RefusesOverflow) {
  EXPECT_THROW(checked_mul(int64_t{1} << 32, int64_t{1} << 31), Error);
  EXPECT_THROW(checked_add(INT64_MAX, 1), Error);
  EXPECT_THROW(Shape({1 << 30, 1 << 30, 1 << 30}).elements(), Error);
  EXPECT_EQ(floor_div(-7, 2), -4);
}

}  // namespace
}  // namespace ulna
