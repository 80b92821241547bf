#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, ActivationsAreRecognised) {
  const ValueId x = net.binary(multiply, image, 5);
  const ValueId ramp = net.clamp(net.binary(add, x, 3), {0, 6});
  const ValueId below = net.clamp(net.unary(UnaryKind::negate, x), relu);
  const ValueId leak = net.binary(multiply, net.weights({4}), below);
  const auto after_scaling = [&](ValueId y) { return simplified(y).substr(sizeof "multiply"); };
  EXPECT_EQ(after_scaling(net.binary(multiply, net.unary(UnaryKind::sigmoid, x), x)), "swish");
  EXPECT_EQ(after_scaling(net.binary(divide, ramp, 6)), "hard_sigmoid");
  EXPECT_EQ(after_scaling(net.binary(divide, net.binary(multiply, x, ramp), 6)), "hard_swish");
  EXPECT_EQ(after_scaling(net.binary(multiply, x, net.binary(divide, ramp, 6))), "hard_swish");
  EXPECT_EQ(after_scaling(net.binary(divide, ramp, 5)), "add divide");
  EXPECT_EQ(after_scaling(net.binary(maximum, net.binary(multiply, x, 0.25), x)), "leaky_relu");
  EXPECT_EQ(after_scaling(net.binary(add, net.clamp(x, relu), leak)), "prelu");
  EXPECT_EQ(after_scaling(net.binary(power, x, 2)), "multiply");
  EXPECT_EQ(simplified(net.binary(minimum, net.binary(maximum, x, 0), 2)), "multiply");
}

}  // namespace
}  // namespace ulna::test
