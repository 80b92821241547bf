#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, SliceOfOnePartSkipsTheConcatenation) {
  const ValueId both = net.concat({net.floats({1, 8, 6, 2}), image}, 3);
  EXPECT_EQ(simplified(net.slice(both, 3, 2, 4)), "");
  EXPECT_EQ(simplified(net.slice(both, 3, 1, 4)), "concat view");
}

TEST_F(Passes, ChainsOfConcatenationsAndScalingsMerge) {
  EXPECT_EQ(simplified(net.concat({image, net.concat({image, image}, 2)}, 2)), "concat");
  const auto scaled = [&](double first, ValueId second) {
    return simplified(net.binary(multiply, second, net.binary(multiply, image, first)));
  };
  EXPECT_EQ(scaled(3, net.weights({4})), "multiply");
  EXPECT_EQ(scaled(1e-30, net.scalar({}, 1e-30)), "multiply multiply");
}

}  // namespace
}  // namespace ulna::test
