#include <gtest/gtest.h>

#include "tests/support/graphs.hpp"

namespace ulna::test {
namespace {

TEST(Builder, FoldsConstantsAndSharesBytesThatDoNotMove) {
  Network net;
  const ValueId filter = net.weights({8, 8, 1, 1});
  const ValueId moved = net.transpose(filter, {0, 2, 3, 1});
  EXPECT_TRUE(net[moved].constant.key() == net[filter].constant.key());
  ValueId sum = net.broadcast(net.scalar({}, 0), {100});
  for (int i = 0; i < 1000; ++i) sum = net.binary(BinaryKind::add, sum, 1);
  EXPECT_EQ(net.read_reals(sum), Values(100, 1000));
  EXPECT_TRUE(std::move(net).finish({sum}).nodes.empty());
}

}  // namespace
}  // namespace ulna::test
