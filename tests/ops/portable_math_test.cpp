#include "ops/support/portable_math.hpp"

#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(PortableMath, AgreesWithTheCLibrary) {
  const auto expect_close = [](double actual, double expected) {
    EXPECT_NEAR(actual, expected, 1e-14 * std::fabs(expected));
  };
  for (int step = -300; step <= 65; ++step) {
    const double size = std::exp(0.1 * step);
    expect_close(portable::log(size), std::log(size));
    expect_close(portable::log1p(size), std::log1p(size));
    for (const double x : {size, -size}) {
      expect_close(portable::exp(x), std::exp(x));
      expect_close(portable::expm1(x), std::expm1(x));
      expect_close(portable::tanh(x), std::tanh(x));
      expect_close(portable::erf(x), std::erf(x));
    }
  }
}

}  // namespace
}  // namespace ulna::test
