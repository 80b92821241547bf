#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, ResidualMovesNextToItsProduct) {
  const auto projected = [&] {
    const ValueId x = net.add(op::MatMul{}, {net.reshape(image, {48, 4}), net.weights({4, 4})});
    return net.reshape(x, net.shape(image));
  };
  EXPECT_EQ(simplified(net.binary(add, projected(), image)), "reshape mat_mul add reshape");
  EXPECT_EQ(simplified(net.binary(add, projected(), projected())),
            "reshape mat_mul mat_mul add reshape");
}

}  // namespace
}  // namespace ulna::test
