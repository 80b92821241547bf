#include <algorithm>
#include <cmath>

#include <gtest/gtest.h>

#include <ulna/error.hpp>
#include <ulna/session.hpp>

#include "backends/built_in.hpp"
#include "base/data_type.hpp"
#include "base/enum_names.hpp"
#include "base/text.hpp"
#include "graph/fold.hpp"
#include "runtime/plan.hpp"
#include "runtime/registry.hpp"
#include "tests/backends/table/checks.hpp"

// Every case of the table runs on `cpu` with each instruction set, and must agree with `reference`.

namespace ulna::test {
namespace {

/// As in an ONNX file, where a constant may start at any multiple of its element's size.
Graph with_barely_aligned_constants(Graph graph) {
  for (Value& value : graph.values) {
    // A copy would forget that it was widened, and so would meet other kernels.
    if (!value.constant || has_narrow_source(value)) continue;
    const size_t offset = size_of(value.info.type);
    const auto memory = std::make_shared<std::vector<std::byte>>(offset + value.constant.size());
    std::ranges::copy(value.constant.get(Context()).bytes, memory->begin() + offset);
    value.constant = Constant::provided(Key::unique(), value.constant.size(), [=](const Context&) {
      return Buffer{std::span(*memory).subspan(offset), memory};
    });
  }
  return graph;
}

class Operators : public testing::TestWithParam<Case> {};

TEST_P(Operators, AgreeWithTheReference) {
  for (int seed = 0; seed < GetParam().instances; ++seed) {
    std::vector<Tensor> inputs;
    const Graph graph = graph_of(GetParam(), seed, inputs);
    const Graph shifted = with_barely_aligned_constants(graph);
    const Tensor expected = run_guarded(shifted, inputs, {.backends = {"reference"}, .threads = 1});

    for (const std::string& isa : instruction_sets()) {
      SCOPED_TRACE(text("seed {} on {}\n{}", seed, isa, to_string(graph)));
      const Tensor serial =
          run_guarded(graph, inputs, {.backends = {"cpu"}, .threads = 1, .isa = isa});
      ASSERT_TRUE(agrees(serial, expected, 2e-5));
      // With a buffer for each tensor, a sanitizer sees any that is overrun.
      const Options threaded{.backends = {"cpu"},
                             .threads = 3,
                             .isa = isa,
                             .memory_strategy = MemoryStrategy::no_reuse};
      ASSERT_TRUE(agrees(run_guarded(shifted, inputs, threaded), serial, 0));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Products, Operators,
                         testing::ValuesIn(product_cases().begin(), product_cases().end()),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Weights, Operators,
                         testing::ValuesIn(weight_cases().begin(), weight_cases().end()),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Recurrent, Operators,
                         testing::ValuesIn(recurrent_cases().begin(), recurrent_cases().end()),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Strips, Operators,
                         testing::ValuesIn(strip_cases().begin(), strip_cases().end()),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Elements, Operators,
                         testing::ValuesIn(element_cases().begin(), element_cases().end()),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Spatial, Operators,
                         testing::ValuesIn(spatial_cases().begin(), spatial_cases().end()),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Others, Operators,
                         testing::ValuesIn(other_cases().begin(), other_cases().end()),
                         name_of_case);

TEST(Options, FastMathStaysWithinTheErrorOfBfloat16) {
  for (const Case& kind : product_cases()) {
    for (int seed = 0; seed < 8; ++seed) {
      std::vector<Tensor> inputs;
      const Graph graph = graph_of(kind, seed, inputs);
      const Tensor plain = run_guarded(graph, inputs, {.backends = {"cpu"}, .threads = 1});
      for (const std::string& isa : instruction_sets()) {
        if (isa != instruction_sets().front() && isa != "amx") continue;
        const Tensor fast = run_guarded(
            graph, inputs, {.backends = {"cpu"}, .threads = 1, .fast_math = true, .isa = isa});
        ASSERT_LE(relative_error(fast, plain), is_float(plain.type()) ? 0.03 : 0)
            << kind.name << " " << seed << " on " << isa;
      }
    }
  }
}

TEST(Options, WinogradCanBeTurnedOff) {
  Network network;
  const ValueId y = network.conv(network.floats({1, 30, 30, 32}), 32, 3);
  const Graph graph = std::move(network).finish({y});
  const auto kernel = [&](const std::string& setting) {
    const Options options{.backends = {"cpu"},
                          .backend_options = {{"cpu", {{"winograd", setting}}}}};
    return Plan(Context(), make_runtime(options, built_in_backends()), graph)
        .report()
        .steps[0]
        .kernel;
  };
  EXPECT_TRUE(kernel("on").starts_with("winograd"));
  EXPECT_TRUE(kernel("off").starts_with("gemm"));
  EXPECT_THROW(kernel("maybe"), Error);
}

/// Special values, and every binade of both signs.
Tensor awkward_floats() {
  Values values{0, -0.0, HUGE_VAL, -HUGE_VAL, NAN, 0.5, 1.5, -2.5, 8388607.5, 88.5, 89, -87, -104};
  for (int step = -1402; step <= 1402; ++step) {
    const double x = std::pow(1.03, step);  // From 1e-18 to 1e18.
    values.insert(values.end(), {x, -x});
  }
  return floats({std::ssize(values)}, values);
}

TEST(Functions, AreAccurateOverTheWholeRange) {
  using enum UnaryKind;
  const Tensor x = awkward_floats();
  for (const UnaryKind kind :
       {abs,  negate,  ceil,     floor, round,     reciprocal, sqrt,       rsqrt, exp,  log, erf,
        tanh, sigmoid, softplus, gelu,  gelu_tanh, swish,      hard_swish, elu,   sin,  cos, sign,
        tan,  asin,    acos,     atan,  sinh,      cosh,       asinh,      acosh, atanh}) {
    Network network;
    const ValueId y = network.add(op::Unary{kind, 1}, {network.input(x.info())});
    const Graph graph = std::move(network).finish({y});
    const Tensor expected = run(graph, {x})[0];
    // These are differences of larger terms as they fade to zero.
    const double floor_error =
        kind == gelu || kind == gelu_tanh || kind == hard_swish ? 3e-7 : 1e-35;
    for (const std::string& isa : instruction_sets()) {
      const Tensor actual =
          run_guarded(graph, {x}, {.backends = {"cpu"}, .threads = 1, .isa = isa});
      for (size_t i = 0; i < x.size(); ++i) {
        const float got = actual.values<float>()[i];
        const float wanted = expected.values<float>()[i];
        // Minus infinity times a zero is NaN, where the limit is zero. Either will do.
        if (std::isnan(wanted) && (std::isnan(got) || (kind == gelu && got == 0))) continue;
        ASSERT_TRUE(got == wanted ||
                    std::abs(got - wanted) <= 1e-6 * std::abs(wanted) + floor_error)
            << name_of(kind) << "(" << x.values<float>()[i] << ") is " << got << " on " << isa
            << ", not " << wanted;
      }
    }
  }
}

/// Each pair of some special and ordinary values.
TEST(Functions, OfTwoFloatsHaveTheirLimitsAndWholeResults) {
  const Values some{0,  -0.0, HUGE_VAL, -HUGE_VAL, NAN, 1,    -1,   2,     -2,    3,
                    -3, 0.5,  -0.5,     7,         10,  1e-3, 1e10, -1e10, 0.999, 127};
  const Tensor a = floats({std::ssize(some), 1}, some);
  const Tensor b = floats({std::ssize(some)}, some);
  using enum BinaryKind;
  for (const BinaryKind kind : {power, atan2, floor_divide, remainder, modulo}) {
    Network network;
    const ValueId x = network.input(a.info());
    const ValueId y = network.binary(kind, x, network.input(b.info()));
    const Graph graph = std::move(network).finish({y});
    const Values expected = values_of(run(graph, {a, b})[0]);
    for (const std::string& isa : instruction_sets()) {
      const Values actual =
          values_of(run_guarded(graph, {a, b}, {.backends = {"cpu"}, .threads = 1, .isa = isa}));
      for (size_t i = 0; i < actual.size(); ++i) {
        const double wanted = expected[i];
        const bool is_exact =
            std::isinf(wanted) || (std::abs(wanted) < 1e7 && std::rint(wanted) == wanted);
        const double allowed = is_exact ? 0 : 4e-7 * std::abs(wanted) + 1e-37;
        ASSERT_TRUE(std::isnan(wanted)
                        ? std::isnan(actual[i])
                        : std::signbit(actual[i]) == std::signbit(wanted) &&
                              (actual[i] == wanted || std::abs(actual[i] - wanted) <= allowed))
            << name_of(kind) << "(" << some[i / some.size()] << ", " << some[i % some.size()]
            << ") is " << actual[i] << " on " << isa << ", not " << wanted;
      }
    }
  }
}

TEST(Quantize, RoundsAsDividingDoesAtAnyScale) {
  const Tensor x = awkward_floats();
  for (const float scale : {1e-37F, 1e-9F, 0.003F, 0.5F, 1.0F, 3.0F, 1e30F, 3e38F}) {
    Network network;
    const ValueId y = network.add(op::Quantize{}, {network.input(x.info())}, int8(scale, 3));
    const Graph graph = std::move(network).finish({y});
    for (const std::string& isa : instruction_sets()) {
      EXPECT_TRUE(agrees(run_guarded(graph, {x}, {.backends = {"cpu"}, .threads = 1, .isa = isa}),
                         run(graph, {x})[0], 0))
          << scale << " on " << isa;
    }
  }
}

}  // namespace
}  // namespace ulna::test
