#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Quantization, Saturates) {
  const Tensor x = floats({5}, {2.5, -3.5, 1e30, -HUGE_VAL, NAN});
  EXPECT_EQ(result(op::Quantize{}, {x}, int8(1, 1)), (Values{3, -3, 127, -128, 1}));
  EXPECT_EQ(result(op::Quantize{Rounding::fixed_point}, {x}, int8(1, 1)),
            (Values{4, -3, 127, -128, 1}));
}

TEST(Quantization, RefusesQuantisationWithoutAMeaning) {
  const TensorInfo x = quantized({2, 2});
  expect_refusal("zero point 200", op::Quantize{}, {real({2})}, int8(1, 200));
  expect_refusal("too small", op::Rescale{}, {x}, int8(1e-44F, 0));
}

}  // namespace
}  // namespace ulna::test
