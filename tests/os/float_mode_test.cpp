#include "os/float_mode.hpp"

#include <cmath>
#include <limits>

#include <gtest/gtest.h>

namespace ulna {
namespace {

TEST(FloatMode, LastsOnlyForItsScope) {
  volatile float tiny = 1e-38F;
  {
    const FloatMode mode(Denormals::flush);
    EXPECT_EQ(tiny / 4, 0);
  }
  EXPECT_GT(tiny / 4, 0);
}

}  // namespace
}  // namespace ulna
