#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, OneHotProductBecomesAGather) {
  // Most of the random indices are out of range, on both sides.
  const ValueId tokens = net.input({DataType::int32, {3, 200, 1}});
  const ValueId classes = net.constant(tensor({DataType::int32}, {5}, {0, 1, 2, 3, 4}));
  const ValueId rows = net.cast(net.binary(equal, tokens, classes), DataType::float32);
  const ValueId x = net.add(op::MatMul{}, {rows, net.weights({5, 7})});
  EXPECT_EQ(simplified(net.clamp(net.binary(add, x, net.weights({7})), relu)),
            "reshape clamp gather reshape");
}

}  // namespace
}  // namespace ulna::test
