#pragma once

#include <gtest/gtest.h>

#include "passes/passes.hpp"
#include "tests/support/graphs.hpp"

namespace ulna::test {

using enum BinaryKind;

inline constexpr Bounds relu{.min = 0};

class Passes : public testing::Test {
 protected:
  /// The operators left after the passes, which must not have changed the outputs.
  std::string simplified(ValueIds outputs, double tolerance = 1e-5) {
    const Graph before = Network(net).finish(std::move(outputs));
    result = simplify(Context(), before, {.exact = true});
    expect_equivalent(before, result, tolerance);
    return operators_of(result);
  }
  std::string simplified(ValueId output) { return simplified(ValueIds{output}); }

  ValueId quantized(const Shape& shape) { return net.input({DataType::int8, shape, {0.05F, 3}}); }
  ValueId padded(ValueId x, double fill, const Shape& amounts = {0, 1, 1, 0}) {
    return net.add(op::Pad{amounts, amounts}, {x, net.scalar_like(x, fill)});
  }
  ValueId pool(PoolKind kind, ValueId x) {
    return net.add(op::Pool{kind, Window::dense({3, 3})}, {x});
  }

  Network net;
  ValueId image = net.floats({1, 8, 6, 4});
  Graph result;
};

}  // namespace ulna::test
