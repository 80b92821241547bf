#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Attention, AttentionLeavesOutMaskedKeys) {
  // The first query sees two equal keys, the second none, and the third only two fills.
  constexpr double out = -HUGE_VAL;
  const op::Attention op{.masked_below = -1e29F, .zero_masked_rows = true};
  EXPECT_EQ(result(op, {floats({1, 1, 3, 1}, {1, 1, 1}), floats({1, 1, 4, 1}, {2, 2, 3e38, NAN}),
                        floats({1, 1, 4, 1}, {4, 8, 16, NAN}),
                        floats({3, 4},
                               {0, 0, -1e30, -1e30, out, out, out, out, -1e30, out, -1e30, out})}),
            (Values{6, 0, 10}));
}

TEST(Attention, HeadsShareAGroup) {
  // The weights are (1/4, 3/4) and (1/2, 1/2), and the mask hides 100.
  EXPECT_THAT(result(op::Attention{.scale = 0.5},
                     {floats({1, 2, 1, 1}, {2, 0}), floats({1, 1, 3, 1}, {0, std::log(3), 5}),
                      floats({1, 1, 3, 1}, {4, 8, 100}), floats({3}, {0, 0, -HUGE_VAL})}),
              near({7, 6}));
}

}  // namespace
}  // namespace ulna::test
