#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, ViewsAndReshapesMerge) {
  EXPECT_EQ(simplified(net.slice(net.slice(image, 1, 7, 4, -2), 1, 1, 2)), "view");
  EXPECT_EQ(simplified(net.reshape(net.reshape(image, {192}), {2, 96})), "reshape");
  EXPECT_EQ(simplified(net.transpose(image, {1, 0, 2, 3})), "reshape");
  EXPECT_EQ(simplified(net.add(op::Gather{1}, {image, net.constant(indices({}, {-1}))})),
            "view reshape");
  EXPECT_EQ(
      simplified(net.binary(add, image, net.broadcast(net.floats({1, 1, 6, 1}), {1, 8, 6, 4}))),
      "add");
}

}  // namespace
}  // namespace ulna::test
