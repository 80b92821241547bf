#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, HalfFloatsRoundOnlyAtTheEndsAndAtCasts) {
  const ValueId x = net.cast(image, DataType::float16);
  const ValueId y = net.conv(net.clamp(net.conv(x, 4), relu), 2);
  EXPECT_EQ(simplified({y}, 2e-3), "cast cast conv conv cast");
  EXPECT_EQ(result.info(result.nodes[2].outputs[0]).type, DataType::float32);
  EXPECT_EQ(simplified(net.slice(x, 1, 0, 5)), "cast view");
}

}  // namespace
}  // namespace ulna::test
