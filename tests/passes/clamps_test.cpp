#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, DisjointClampsCompose) {
  EXPECT_EQ(simplified(net.clamp(net.clamp(image, {0, 1}), {2, 3})), "clamp");
}

}  // namespace
}  // namespace ulna::test
