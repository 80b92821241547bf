#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, NarrowFunctionsBecomeOneTable) {
  for (const DataType type : {DataType::int8, DataType::uint8, DataType::int16}) {
    const ValueId x = net.input({type, {300}, {0.05F, 3}});
    const ValueId real = net.unary(UnaryKind::sigmoid, net.add(op::Dequantize{}, {x}));
    const ValueId gate = net.add(op::Quantize{}, {real}, Encoding{type, {1.0F / 128, 0}});
    EXPECT_EQ(simplified(gate), "lookup");
    EXPECT_EQ(simplified(net.binary(multiply, x, gate)),
              type == DataType::int16 ? "lookup multiply" : "lookup");
  }
}

}  // namespace
}  // namespace ulna::test
