#include <gtest/gtest.h>

#include <ulna/backend/key.hpp>

namespace ulna {
namespace {

TEST(Key, DependsOnEveryPartAndItsPlace) {
  const Key base = Key::unique();
  EXPECT_EQ(base.with(1, 2), base.with(1).with(2));
  EXPECT_NE(base.with(1, 2), base.with(2, 1));
  EXPECT_NE(base.with("ab", "c"), base.with("a", "bc"));
  EXPECT_NE(base.with(1), Key::unique().with(1));
}

}  // namespace
}  // namespace ulna
