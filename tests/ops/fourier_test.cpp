#include <numbers>

#include "tests/ops/support.hpp"

namespace ulna::test {
namespace {

TEST(Fourier, FourierMatchesItsDefinitionAtAnyLength) {
  std::mt19937 random(1);
  for (const int64_t length : {1, 2, 7, 64, 90, 101, 134}) {
    const Tensor signal = random_tensor({DataType::float64, {length, 2}}, random);
    const Values x = values_of(signal);
    Values expected(x.size());
    for (int64_t k = 0; k < length; ++k) {
      for (int64_t i = 0; i < length; ++i) {
        const double angle = -2 * std::numbers::pi * static_cast<double>(i * k) / length;
        expected[2 * k] += x[2 * i] * std::cos(angle) - x[2 * i + 1] * std::sin(angle);
        expected[2 * k + 1] += x[2 * i] * std::sin(angle) + x[2 * i + 1] * std::cos(angle);
      }
    }
    const Tensor spectrum = test::apply(op::Fourier{}, {signal})[0];
    EXPECT_THAT(values_of(spectrum), near(expected));
    EXPECT_THAT(result(op::Fourier{.inverse = true}, {spectrum}), near(x));
  }
}

TEST(Fourier, TransformsARamp) {
  EXPECT_THAT(result(op::Fourier{}, {floats({4, 2}, {1, 0, 2, 0, 3, 0, 4, 0})}),
              near({10, 0, -2, 2, -2, 0, -2, -2}));
}

}  // namespace
}  // namespace ulna::test
