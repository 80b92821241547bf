#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Indexing, GathersAndScatters) {
  const Tensor x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(result(op::Gather{1, 1}, {x, indices({2}, {-1, 0})}), (Values{3, 4}));
  EXPECT_EQ(result(op::GatherElements{0}, {x, indices({1, 3}, {1, 0, 1})}), (Values{4, 2, 6}));
  EXPECT_EQ(result(op::GatherSlices{}, {x, indices({1, 2}, {1, 1})}), Values{5});
  EXPECT_EQ(result(op::ScatterElements{ScatterKind::add, 1},
                   {x, indices({1, 2}, {2, 2}), floats({1, 2}, {10, 20})}),
            (Values{1, 2, 33, 4, 5, 6}));
  EXPECT_THROW(result(op::Gather{0}, {x, indices({}, {2})}), Error);
}

TEST(Indexing, RefusesMismatchedOperands) {
  const TensorInfo matrix = real({2, 3});
  const TensorInfo index{DataType::int64, {1, 3}};
  expect_refusal("int32 or int64", op::Gather{}, {matrix, matrix});
  expect_refusal("tuples", op::GatherSlices{}, {matrix, index});
}

}  // namespace
}  // namespace ulna::test
