#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, PaddingFoldsOnlyWhereItMeansTheSame) {
  EXPECT_EQ(simplified(net.channels_first_conv(padded(image, 0, {0, 0, 1, 1}), 2, 3)),
            "view conv view");
  EXPECT_EQ(simplified(net.conv(padded(image, 1), 2, 3)), "pad conv");
  EXPECT_EQ(simplified(net.conv(padded(quantized({1, 4, 4, 2}), 3), 2, 3)), "conv");
  EXPECT_EQ(simplified(net.conv(padded(quantized({1, 4, 4, 2}), 0), 2, 3)), "pad conv");
  EXPECT_EQ(simplified(pool(PoolKind::average, padded(image, 0))), "average_pool");
  EXPECT_EQ(simplified(pool(PoolKind::maximum, padded(image, 0))), "pad max_pool");
  EXPECT_EQ(simplified(pool(PoolKind::maximum, padded(net.clamp(image, relu), 0))),
            "clamp max_pool");
}

TEST_F(Passes, CroppingFoldsIntoATransposedConvolution) {
  const ValueId x =
      net.add(op::TransposedConv{Window::dense({3, 3})}, {image, net.weights({2, 3, 3, 4})});
  EXPECT_EQ(simplified(net.slice(net.slice(x, 1, 1, 7), 2, 2, 6)), "transposed_conv");
  EXPECT_EQ(simplified(net.slice(x, 3, 0, 1)), "transposed_conv view");
}

TEST_F(Passes, PaddingReachesAOneDimensionalConvolution) {
  const ValueId x = net.reshape(padded(net.floats({1, 9, 4}), 0, {0, 2, 0}), {1, 1, 13, 4});
  EXPECT_EQ(simplified(net.add(op::Conv{Window::dense({1, 3})}, {x, net.weights({2, 1, 3, 4})})),
            "reshape conv");
}

}  // namespace
}  // namespace ulna::test
