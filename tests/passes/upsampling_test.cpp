#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, PointwiseConvolutionRunsBeforeUpsampling) {
  const auto upsampled = [&](ResizeKind kind, ValueId x, int64_t size) {
    const Sampling doubled{.size = 16, .denominator = 2};
    const ValueId large = net.add(op::Resize{kind, doubled, doubled}, {x});
    return simplified(net.clamp(net.conv(large, 3, size), relu));
  };
  EXPECT_EQ(upsampled(ResizeKind::linear, image, 1), "conv resize clamp");
  EXPECT_EQ(upsampled(ResizeKind::linear, image, 3), "resize conv");
  EXPECT_EQ(upsampled(ResizeKind::nearest, quantized({1, 8, 8, 4}), 1), "conv resize");
  EXPECT_EQ(upsampled(ResizeKind::linear, quantized({1, 8, 8, 4}), 1), "resize conv");
}

TEST_F(Passes, RepeatedPixelIsConvolvedOnce) {
  const ValueId x = net.floats({2, 8, 6, 4});
  const ValueId pixel = net.floats({2, 1, 1, 3});
  const ValueId resized = net.add(op::Resize{ResizeKind::linear, {8}, {6}}, {pixel});
  const auto projected = [&](ValueIds parts) {
    const ValueId sums = net.conv(net.concat(std::move(parts), 3), 5);
    return simplified(net.clamp(net.binary(add, sums, net.weights({5})), relu));
  };
  EXPECT_EQ(projected({resized, x}), "conv conv add");
  EXPECT_EQ(projected({x, net.broadcast(pixel, {2, 8, 6, 3}), x}), "conv concat conv add");
  EXPECT_EQ(projected({x, net.broadcast(net.floats({2, 1, 6, 3}), {2, 8, 6, 3})}),
            "view concat conv");
}

}  // namespace
}  // namespace ulna::test
