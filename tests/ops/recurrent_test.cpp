#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Recurrent, LstmOrdersItsGates) {
  // The input gate is open, half is forgotten, the candidate is -1, and the output gate is 3/4.
  const auto outputs = test::apply(
      op::Lstm{}, {floats({1, 1, 4}, {50, -2, -50, std::log(3)}), floats({4, 1}, {0, 1, 0, 0}),
                   floats({1, 1}, {2}), floats({1, 1}, {6})});
  EXPECT_THAT(values_of(outputs[0]), near({0.75 * std::tanh(2)}));
  EXPECT_THAT(values_of(outputs[2]), near({2}));
}

}  // namespace
}  // namespace ulna::test
