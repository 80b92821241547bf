#include "tests/passes/support.hpp"

namespace ulna::test {
namespace {

TEST_F(Passes, DuplicatesMergeUnlessTheyDiffer) {
  const auto branch = [&](double shift, UnaryKind kind) {
    return net.unary(kind, net.binary(add, image, shift));
  };
  EXPECT_EQ(simplified({branch(2, UnaryKind::exp), branch(2, UnaryKind::exp),
                        branch(2, UnaryKind::sin), branch(3, UnaryKind::exp)}),
            "add exp sin add exp");
}

}  // namespace
}  // namespace ulna::test
