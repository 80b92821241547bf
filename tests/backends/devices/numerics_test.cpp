#include <bit>
#include <cmath>
#include <numeric>

#include "base/enum_names.hpp"
#include "base/text.hpp"
#include "tests/backends/devices/device.hpp"

// Where a device promises less than the host: rounding, division, functions and long loops.

namespace ulna::test {
namespace {

Tensor result_of(const Graph& graph, const std::vector<Tensor>& inputs) {
  EXPECT_TRUE(uses_device(plan_on_device(graph).report()));
  return run_guarded(graph, inputs, on_device());
}

/// Floats of both signs in every binade, and the special ones.
Values awkward_floats() {
  Values values{0,    HUGE_VAL, -HUGE_VAL, NAN,       0.5,  1,  -1, 1.5,
                -2.5, 2,        -3,        8388607.5, 88.5, 89, -87};
  for (int step = -700; step <= 700; ++step)
    values.insert(values.end(), {std::pow(1.06, step), -std::pow(1.06, step)});
  return values;
}

TEST(Numerics, QuantisingRoundsEachNeighbourOfATieAsTheHostDoes) {
  Draw draw(1);
  for (int instance = 0; instance < 20; ++instance) {
    const float scale = std::exp(draw.real(-20, 10));
    Values values = awkward_floats();
    for (int steps = -130; steps < 130; ++steps) {
      const auto tie = std::bit_cast<int32_t>((static_cast<float>(steps) + 0.5F) * scale);
      for (int apart = -2; apart <= 2; ++apart) values.push_back(std::bit_cast<float>(tie + apart));
    }
    const Tensor x = floats({std::ssize(values)}, values);
    Network net;
    const ValueId y = net.add(op::Quantize{}, {net.floats(x.shape())}, int8(scale, 3));
    const Graph graph = std::move(net).finish({y});
    ASSERT_TRUE(agrees(result_of(graph, {x}), run(graph, {x})[0], 0)) << scale;
  }
}

TEST(Numerics, QuantisedArithmeticRoundsEveryPairAsTheHostDoes) {
  Values all(256);
  std::iota(all.begin(), all.end(), -128);
  // Thirds and tenths put many results within a rounding of a tie.
  for (const float scale : {0.1F, 0.3F, 1.0F / 3, 0.7F, 1.0F / 6}) {
    for (const BinaryKind kind : {BinaryKind::add, BinaryKind::subtract, BinaryKind::multiply}) {
      const std::vector inputs{tensor(int8(scale, 5), {256, 1}, all),
                               tensor(int8(0.1F, -7), {256}, all)};
      Network net;
      const ValueId y =
          net.add(op::Binary{kind}, {net.input(inputs[0].info()), net.input(inputs[1].info())},
                  int8(kind == BinaryKind::multiply ? 1 : 0.2F, 1));
      const Graph graph = std::move(net).finish({y});
      ASSERT_TRUE(agrees(result_of(graph, inputs), run(graph, inputs)[0], 0))
          << name_of(kind) << scale;
    }
  }
}

TEST(Numerics, QuantisingByHandRoundsAsTheHostDoes) {
  Network net;
  const ValueId tenfold =
      net.binary(BinaryKind::multiply, net.floats({3}), net.constant(floats({}, {10})));
  const ValueId y = net.add(op::Cast{}, {tenfold}, Encoding{DataType::int32});
  EXPECT_EQ(values_of(result_of(std::move(net).finish({y}), {floats({3}, {0.7, 0.9, 1.3})})),
            (Values{7, 9, 13}));
}

TEST(Numerics, QuantisedSumsOfAnySizeAreRescaledAsTheHostDoes) {
  for (const double unit : {10.0, 30.0, 1e3, 3e6, 1e7}) {
    Values biases;
    for (int steps = -100; steps < 100; ++steps) {
      for (int apart = -70; apart <= 70; apart += 7) biases.push_back((steps + 0.5) * unit + apart);
    }
    const int64_t filters = std::ssize(biases);
    Network net;
    const Tensor x = tensor(int8(1, 0), {7, 1}, {-3, -2, -1, 0, 1, 2, 3});
    const ValueId y = net.add(
        op::MatMul{},
        {net.input(x.info()), net.constant(tensor(int8(1, 0), {1, filters}, Values(filters, 1))),
         net.constant(tensor({DataType::int32}, {filters}, biases))},
        int8(static_cast<float>(unit), 0));
    const Graph graph = std::move(net).finish({y});
    ASSERT_TRUE(agrees(result_of(graph, {x}), run(graph, {x})[0], 0)) << unit;
  }
}

TEST(Numerics, QuantisedProductsAreExactAtTheirLargest) {
  const Encoding bytes{DataType::uint8, {1, 0}};
  const Tensor x = tensor(bytes, {2, 3001}, Values(2 * 3001, 255));
  Network net;
  const ValueId weights = net.constant(tensor(bytes, {3001, 3}, Values(3 * 3001, 255)));
  const ValueId y =
      net.add(op::MatMul{}, {net.input(x.info()), weights}, Encoding{DataType::int32});
  EXPECT_EQ(values_of(result_of(std::move(net).finish({y}), {x})), Values(6, 3001.0 * 255 * 255));
}

void expect_close(const Graph& graph, const std::vector<Tensor>& inputs, std::string_view name) {
  const Values got = values_of(result_of(graph, inputs));
  const Values wanted = values_of(run(graph, inputs)[0]);
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    ASSERT_TRUE(std::isfinite(wanted[i]) &&
                std::abs(got[i] - wanted[i]) <= 2e-5 * std::abs(wanted[i]) + 1e-6)
        << name << " " << i << " is " << got[i] << ", not " << wanted[i];
  }
}

TEST(Numerics, FunctionsAreAccurateOverTheWholeRange) {
  using enum UnaryKind;
  const Values values = awkward_floats();
  const Tensor x = floats({std::ssize(values)}, values);
  for (const UnaryKind kind : {abs, negate, sign, ceil, floor, round, reciprocal, sqrt, rsqrt, exp,
                               log, erf, sin, cos, tanh, sigmoid, softplus, elu}) {
    Network net;
    const ValueId y = net.add(op::Unary{kind, 1}, {net.floats(x.shape())});
    expect_close(std::move(net).finish({y}), {x}, name_of(kind));
  }
}

TEST(Numerics, PairsOfSpecialValuesFollowTheStandard) {
  using enum BinaryKind;
  const Values values{0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 7.25, 3e38, HUGE_VAL, -HUGE_VAL, NAN};
  const std::vector inputs{floats({std::ssize(values), 1}, values),
                           floats({std::ssize(values)}, values)};
  for (const BinaryKind kind :
       {divide, power, minimum, maximum, equal, not_equal, less, less_equal}) {
    Network net;
    const ValueId x = net.floats(inputs[0].shape());
    const ValueId y = net.binary(kind, x, net.floats(inputs[1].shape()));
    expect_close(std::move(net).finish({y}), inputs, name_of(kind));
  }
}

/// A loop that the device can't finish must be declined, and the longest that it takes be right.
TEST(Numerics, LongLoopsAreFinishedOrDeclined) {
  using Make = ValueId (*)(Network&, int64_t length);
  const std::array<Make, 5> kinds{
      [](Network& net, int64_t n) {
        return net.add(op::Reduce{ReduceKind::maximum, Axes::only(0)}, {net.floats({n, 2})});
      },
      [](Network& net, int64_t n) { return net.add(op::Softmax{.axis = 0}, {net.floats({n, 2})}); },
      [](Network& net, int64_t n) {
        return net.add(op::MatMul{}, {net.floats({1, n}), net.weights({n, 2})});
      },
      [](Network& net, int64_t n) {
        return net.add(op::Conv{Window::dense({n, 1})},
                       {net.floats({1, n, 1, 3}), net.weights({2, n, 1, 3})});
      },
      [](Network& net, int64_t n) {
        return net.add(op::Pool{PoolKind::maximum, Window::dense({n, 1})},
                       {net.floats({1, n, 1, 1})});
      }};
  for (const Make make : kinds) {
    Graph graph;
    // The first two are shared by teams, which go 32 times as far.
    const int64_t longest = make == kinds[0] || make == kinds[1] ? 2'200'000 : 300'000;
    for (int64_t length = longest;
         length == longest || !uses_device(plan_on_device(graph).report()); length -= length / 20) {
      Network net;
      const ValueId y = make(net, length);
      graph = std::move(net).finish({y});
    }
    // The last is the largest, so a loop that stops short is seen.
    const Shape shape = graph.shape(graph.inputs[0]);
    Values values(shape.elements());
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i) / values.size();
    const Tensor x = floats(shape, values);
    EXPECT_TRUE(agrees(result_of(graph, {x}), run(graph, {x})[0], 1e-4)) << to_string(graph);
  }
}

TEST(Numerics, AGridMayHaveMoreGroupsThanOneDispatch) {
  Network net;
  const ValueId x = net.floats({66'000, 1, 1, 2});
  const ValueId y = net.add(op::Conv{Window::dense({1, 1}), 2}, {x, net.weights({2, 1, 1, 1})});
  const Graph graph = std::move(net).finish({y});
  std::mt19937 random(1);
  const Tensor input = random_tensor(graph.info(x), random);
  EXPECT_TRUE(agrees(result_of(graph, {input}), run(graph, {input})[0], 1e-6));
}

}  // namespace
}  // namespace ulna::test
