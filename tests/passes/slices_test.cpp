#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, AFewRowsAreTakenBeforeTheWorkOnThem) {
  const ValueId sum = net.binary(add, net.floats({2, 6, 4}), net.floats({4}));
  const ValueId normal = net.add(op::Normalize{Axes::only(2), 1e-5F}, {sum});
  const ValueId logits = net.add(op::MatMul{}, {normal, net.weights({4, 9})});
  EXPECT_EQ(simplified(net.slice(logits, 1, 5, 1)), "view add normalize mat_mul");
  EXPECT_EQ(simplified(net.slice(logits, 1, 1, 4)), "add normalize mat_mul view");
  EXPECT_EQ(simplified(net.slice(logits, 2, 5, 1)), "add normalize mat_mul view");
}

TEST_F(Passes, RowsThatAreMixedOrReadAgainStayWhole) {
  const ValueId x = net.unary(UnaryKind::tanh, net.floats({6, 4}));
  const ValueId mixed = net.add(op::Normalize{Axes::only(0), 1e-5F}, {x});
  EXPECT_EQ(simplified(net.slice(mixed, 0, 5, 1)), "tanh normalize view");
  EXPECT_EQ(simplified({net.slice(x, 0, 5, 1), x}), "tanh view");
}

}  // namespace
}  // namespace ulna::test
