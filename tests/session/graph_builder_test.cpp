#include "tests/support/sessions.hpp"

namespace ulna::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using Value = GraphBuilder::Value;

constexpr auto float32 = DataType::float32;
constexpr auto invalid_argument = ErrorKind::invalid_argument;

/// Builds a model of one input, runs it, and expects these real values.
void expect_result(const Tensor& x, const std::function<Value(GraphBuilder&, Value)>& build,
                   const std::vector<float>& expected) {
  GraphBuilder g;
  const Value y = build(g, g.input("x", x.info()));
  g.output("y", y);
  const Tensor result = Session(g.build()).run({x})[0];
  EXPECT_EQ(result.info(), g.info(y));
  EXPECT_THAT(result.to_floats(), Pointwise(FloatNear(1e-4F), expected));
}

TEST(GraphBuilder, ProductsAndWindows) {
  const Tensor image = floats({1, 2, 2, 1}, {1, 2, 3, 4});
  const Tensor ones = floats({1, 2, 2, 1}, {1, 1, 1, 1});
  const Tensor matrix = floats({2, 2}, {1, 2, 3, 4});
  const auto convolve = [&](GraphBuilder& g, Value x) {
    return g.convolution(x, g.constant(ones), g.constant(floats({100})), {.pad_to_same = true});
  };
  expect_result(image, convolve, {110, 106, 107, 104});
  expect_result(image, [](auto& g, Value x) { return g.max_pool(x, {1, 2}); }, {2, 4});
  expect_result(image, [](auto& g, Value x) { return g.average_pool(x, {2, 1}); }, {2, 3});
  expect_result(
      image,
      [](auto& g, Value x) { return g.resize(x, 1, 4, GraphBuilder::Interpolation::linear); },
      {2, 2.25, 2.75, 3});
  expect_result(matrix, [](auto& g, Value x) { return g.matmul(x, x); }, {7, 10, 15, 22});
  expect_result(floats({1, 10}),
                [&](auto& g, Value x) { return g.fully_connected(x, g.constant(matrix)); },
                {21, 43});
}

TEST(GraphBuilder, ArithmeticAndAxes) {
  const Tensor x = floats({-1, 4});
  const auto chain = [](GraphBuilder& g, Value v) {
    const Value root = g.apply(GraphBuilder::Function::sqrt, g.relu(v));
    return g.minimum(g.maximum(g.divide(root, v), v), g.multiply(root, root));
  };
  expect_result(x, chain, {0, 4});
  expect_result(x, [](auto& g, Value v) { return g.softmax(v); }, {0.006693F, 0.993307F});
  expect_result(x, [](auto& g, Value v) { return g.layer_norm(v, v, v); }, {0, 8});
  expect_result(
      x, [](auto& g, Value v) { return g.reduce(GraphBuilder::Reduction::mean, v, {-1}); }, {1.5});
}

TEST(GraphBuilder, MovingElements) {
  const Tensor x = floats({2, 2}, {1, 2, 3, 4});
  expect_result(x, [](auto& g, Value v) { return g.transpose(v, {-1, 0}); }, {1, 3, 2, 4});
  expect_result(x, [](auto& g, Value v) { return g.slice(g.reshape(v, {-1}), 0, 3, 2, -2); },
                {4, 2});
  expect_result(x, [](auto& g, Value v) { return g.pad(v, {0, 1}, {0, 0}, 9); },
                {9, 1, 2, 9, 3, 4});
  const auto repeat_last_row = [](GraphBuilder& g, Value v) {
    return g.concat({v, g.broadcast(g.gather(v, g.constant(integer(-1))), {1, 2})}, 0);
  };
  expect_result(x, repeat_last_row, {1, 2, 3, 4, 3, 4});
}

TEST(GraphBuilder, QuantisedOperands) {
  const auto doubled = [](GraphBuilder& g, Value x) {
    const Value q = g.quantize(x, DataType::int8, {0.5F, 10});
    return g.clamp(g.add(q, q, {1.0F, -5}), -2, 100);
  };
  expect_result(floats({-3, 1.6F, 1000}), doubled, {-2, 3, 100});
}

TEST(GraphBuilder, RefusesAWrongCallAndGoesOn) {
  GraphBuilder g;
  const Value x = g.input("x", {float32, {2}});
  expect_error(invalid_argument, "add", [&] { g.add(x, g.constant(floats({1, 2, 3}))); });
  expect_error(invalid_argument, "axis", [&] { g.softmax(x, 1); });
  expect_error(invalid_argument, "already in use", [&] { g.input("x", {float32, {2}}); });
  expect_error(invalid_argument, "another GraphBuilder", [&] { GraphBuilder().relu(x); });
  expect_error(invalid_argument, "no output", [&] { g.build(); });
  g.output("y", g.relu(x));
  EXPECT_THAT(values_of(Session(g.build()).run({floats({-1, 2})})[0]), ElementsAre(0, 2));
}

}  // namespace
}  // namespace ulna::test
