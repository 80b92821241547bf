#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, DeadAndIdleNodesGo) {
  net.conv(image, 2);
  EXPECT_EQ(simplified(padded(net.binary(multiply, image, 1), 0, {0, 0, 0, 0})), "");
  EXPECT_EQ(result.values.size(), 1);
  EXPECT_EQ(simplified(net.concat({net.floats({1, 0, 6, 4}), image}, 1)), "");
}

}  // namespace
}  // namespace ulna::test
