#include "base/extent.hpp"

#include <array>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "base/symbols.hpp"

namespace ulna::test {
namespace {

class TwoSymbols : public testing::Test {
 protected:
  bool allows(int64_t a, int64_t b) {
    values_ = {a, b};
    return symbols_.evaluate(values_);
  }

  Symbols symbols_{std::array<int64_t, 2>{7, 12}};
  Extent length_ = symbols_[0];
  Extent total_ = symbols_[1];
  std::vector<int64_t> values_;
};

TEST_F(TwoSymbols, EqualPolynomialsAreOneFormula) {
  EXPECT_EQ(((length_ + 1) * (length_ - 1)).formula_index(),
            (length_ * length_ - 1).formula_index());
  EXPECT_EQ((total_ - length_ + length_).formula_index(), total_.formula_index());
  EXPECT_FALSE(((length_ + total_) * 384 / (12 * total_ + 12 * length_)).moves());
  EXPECT_TRUE(allows(2, 1'000'000));
}

TEST_F(TwoSymbols, AComparisonGuardsOnlyWhatItAsked) {
  EXPECT_TRUE(length_ <= total_);
  EXPECT_TRUE(total_ != 64);
  EXPECT_TRUE(allows(30, 30));
  EXPECT_FALSE(allows(31, 30));
  EXPECT_FALSE(allows(7, 64));
  EXPECT_FALSE(allows(1, 12));
}

TEST_F(TwoSymbols, AskingForTheNumberNamesItsSymbols) {
  const auto need_of = [](auto ask) {
    try {
      ask();
    } catch (const MustBeFixed& need) {
      return std::pair(need.symbols, need.always);
    }
    return std::pair(uint64_t{0}, false);
  };
  EXPECT_EQ(need_of([&] { return int64_t{total_ / 2}; }), std::pair(uint64_t{2}, true));
  EXPECT_EQ(need_of([&] { return 2 * length_ == 14; }), std::pair(uint64_t{1}, false));
  EXPECT_EQ(need_of([&] { return total_ - length_ == 5; }).first, 0U);
  EXPECT_TRUE(allows(8, 13));
  EXPECT_FALSE(allows(8, 14));
}

TEST_F(TwoSymbols, AFormulaThatOverflowsFailsItsGuard) {
  EXPECT_EQ((length_ * total_).sample(), 84);
  EXPECT_FALSE(allows(int64_t{1} << 32, int64_t{1} << 32));
}

/// The same steps for the same seed, on plain numbers or on extents.
template <class Number>
std::vector<Number> calculate(uint32_t seed, Number a, Number b) {
  std::mt19937 random(seed);
  std::vector<Number> numbers{a, b, 2, 3, -5};
  for (int step = 0; step < 5; ++step) {
    const Number x = numbers[random() % numbers.size()];
    const Number y = numbers[random() % numbers.size()];
    switch (random() % 8) {
      case 0: numbers.push_back(x + y); break;
      case 1: numbers.push_back(x - y); break;
      case 2: numbers.push_back(step < 3 ? x * y : x); break;
      case 3: numbers.push_back(y == 0 ? x : x / y); break;
      case 4: numbers.push_back(y == 0 ? x : x % y); break;
      case 5: numbers.push_back(x < y ? x : y + 1); break;
      case 6: numbers.push_back(x >= y ? x * 2 : y); break;
      default: numbers.push_back(x == y ? x - 1 : y);
    }
  }
  return numbers;
}

TEST(MovingExtents, AgreeWithPlainNumbersWhereverTheirGuardsHold) {
  int compared = 0;
  for (uint32_t seed = 0; seed < 300; ++seed) {
    Symbols symbols(std::array<int64_t, 2>{2 + seed % 9, 2 + seed % 7});
    std::vector<Extent> extents;
    try {
      extents = calculate(seed, symbols[0], symbols[1]);
    } catch (const MustBeFixed&) {
      continue;
    }
    for (int64_t point = 0; point < 144; ++point) {
      std::vector<int64_t> values{point / 12, point % 12};
      if (!symbols.evaluate(values)) continue;
      const std::vector<int64_t> expected = calculate(seed, point / 12, point % 12);
      for (size_t i = 0; i < expected.size(); ++i)
        ASSERT_EQ(extents[i].at(values), expected[i]) << "seed " << seed;
      ++compared;
    }
  }
  EXPECT_GT(compared, 10'000);
}

}  // namespace
}  // namespace ulna::test
