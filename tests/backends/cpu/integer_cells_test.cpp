#include <numeric>
#include <vector>

#include <gtest/gtest.h>

#include "backends/cpu/kernels/isa.hpp"
#include "backends/cpu/kernels/kernels.hpp"
#include "backends/cpu/kernels/recurrent.hpp"
#include "ops/fixed_point/functions.hpp"

namespace ulna::test {
namespace {

TEST(IntegerCells, ActivationsAreExactForEveryInput) {
  std::vector<int16_t> inputs(1 << 16);
  std::iota(inputs.begin(), inputs.end(), int16_t{INT16_MIN});
  std::vector<int16_t> expected(inputs.size());
  std::vector<int16_t> actual(inputs.size());
  // The sigmoid comes first.
  for (int bits = -1; bits <= 6; ++bits) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      expected[i] =
          bits < 0 ? fixed_point::gate_sigmoid(inputs[i]) : fixed_point::gate_tanh(inputs[i], bits);
    }
    for (const kernels::Isa& isa : kernels::available_isas()) {
      const kernels::IntegerCellKernels& cells = isa.kernels->recurrent.integers;
      if (bits < 0) {
        cells.sigmoid(inputs.data(), actual.data(), std::ssize(inputs));
      } else {
        cells.tanh(inputs.data(), actual.data(), std::ssize(inputs), bits);
      }
      EXPECT_TRUE(actual == expected) << isa.name << " with " << bits << " integer bits";
    }
  }
}

}  // namespace
}  // namespace ulna::test
