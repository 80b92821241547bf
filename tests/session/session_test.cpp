// The public interface, as a C++ user meets it.

#include "tests/support/sessions.hpp"

namespace ulna::test {
namespace {

using testing::ElementsAre;
using Value = GraphBuilder::Value;

constexpr auto float32 = DataType::float32;
constexpr auto invalid_argument = ErrorKind::invalid_argument;

/// Inputs "a" and "b", and outputs "sum" and "difference".
Session sum_and_difference(const Shape& shape = {2}) {
  GraphBuilder g;
  const Value a = g.input("a", {float32, shape});
  const Value b = g.input("b", {float32, shape});
  g.output("sum", g.add(a, b));
  g.output("difference", g.subtract(a, b));
  return Session(g.build());
}

TEST(Session, RunsByPositionAndByName) {
  const Session session = sum_and_difference();
  const std::vector<Tensor> first = session.run({floats({5, 7}), floats({1, 2})});
  const std::vector<Tensor> second = session.run_named({{"b", floats({5, 7})}, {"a", first[0]}});
  EXPECT_THAT(values_of(first[0]), ElementsAre(6, 9));
  EXPECT_THAT(values_of(first[1]), ElementsAre(4, 5));
  EXPECT_THAT(values_of(second[1]), ElementsAre(1, 2));
}

TEST(Session, RunsAnyDatumThatSuitsItsPort) {
  const Session session = sum_and_difference();
  const std::vector<Datum> results = session.run_any({floats({5, 7}), floats({1, 2})});
  EXPECT_THAT(values_of(std::get<Tensor>(results[1])), ElementsAre(4, 5));
  expect_error(invalid_argument, "\"b\"", [&] { session.run_any({floats({5, 7}), Datum()}); });
  expect_error(invalid_argument, "\"a\"",
               [&] { session.run_any({std::vector{floats({5, 7})}, floats({1, 2})}); });
}

TEST(Tensor, KeepsTheTextOfItsStrings) {
  const Tensor copy = Tensor({2}, std::vector<std::string>{std::string(100, 'a'), ""}).clone();
  EXPECT_THAT(values_of<std::string_view>(copy), ElementsAre(std::string(100, 'a'), ""));
}

TEST(Session, OutputBuffersMayBeTheInputs) {
  const std::vector<Tensor> buffers{floats({5, 7}), floats({1, 2})};
  sum_and_difference().run_into(buffers, buffers);
  EXPECT_THAT(values_of(buffers[0]), ElementsAre(6, 9));
  EXPECT_THAT(values_of(buffers[1]), ElementsAre(4, 5));
}

TEST(Session, EveryOutputHasMemoryOfItsOwn) {
  GraphBuilder g;
  const Value x = g.input("x", {float32, {1}});
  g.input("unused", {float32, {1}});
  const Value doubled = g.add(x, x);
  g.output("input", x);
  g.output("constant", g.constant(floats({7})));
  g.output("once", doubled);
  g.output("twice", doubled);
  const Session session(g.build());

  const std::vector<Tensor> inputs{floats({3}), floats({0})};
  const std::vector<float> expected{3, 7, 6, 6};
  const std::vector<Tensor> outputs = session.run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_EQ(std::exchange(outputs[i].mutable_values<float>()[0], -1), expected[i]);
  }
  session.run_into(inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) EXPECT_EQ(values_of(outputs[i])[0], expected[i]);
}

TEST(Session, SaysWhatInputsItExpected) {
  const Session session = sum_and_difference({1, 4, 4, 3});
  const Tensor good(float32, {1, 4, 4, 3});
  const auto expect_refusal = [&](const Tensor& b, const std::string& message) {
    expect_error(invalid_argument, message, [&] { session.run({good, b}); });
  };
  expect_refusal({float32, {1, 3, 4, 4}},
                 "\"b\" needs shape [1,4,4,3] but got [1,3,4,4]; transpose it to channels-last");
  expect_refusal({float32, {4, 4, 3}}, "add a batch axis");
  expect_refusal({float32, {2, 4, 4, 3}}, "one item at a time");
  expect_refusal({DataType::int32, good.shape()}, "needs type float32 but got int32");
  expect_error(invalid_argument, "2 inputs (\"a\", \"b\") but got 1", [&] { session.run({good}); });
  expect_error(invalid_argument, "no input \"c\"", [&] { session.run_named({{"c", good}}); });
  expect_error(invalid_argument, "\"b\" is missing", [&] { session.run_named({{"a", good}}); });
}

TEST(Session, RefusesUnfitOutputBuffers) {
  const Session session = sum_and_difference();
  const std::vector<Tensor> inputs{floats({5, 7}), floats({1, 2})};
  const Tensor good(float32, {2});
  const auto expect_refusal = [&](const Tensor& second, const std::string& message) {
    expect_error(invalid_argument, message,
                 [&] { session.run_into(inputs, std::vector{good, second}); });
  };
  expect_refusal(good, "overlap");
  expect_refusal({float32, {1}}, "is float32[2] but its buffer is float32[1]");
  expect_refusal({DataType::int32, {2}}, "its buffer is int32[2]");
  expect_refusal(Tensor::borrow({2}, inputs[0].values<float>()), "read-only");
}

TEST(Session, RefusesWrongOptions) {
  const Model model = sum_and_difference().model();
  const auto expect_refusal = [&](const Options& options, const std::string& message) {
    expect_error(invalid_argument, message, [&] { const Session session(model, options); });
  };
  expect_refusal({.backends = {"abacus"}}, "abacus");
  expect_refusal({.threads = -1}, "threads");
  expect_refusal({.isa = "abacus"}, "abacus");
  expect_refusal({.shapes = {{"a", {3}}}}, "needs shape [2]");
}

TEST(Model, SaysWhatAForeignFileIs) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"\xef\xbb\xbf\r\n<!DOCTYPE html><html>", "HTML"},
      {"PK\x03\x04 and so on", "zip archive"},
      {"\x89PNG\r\n\x1a\n", "an image"},
      {"What is the meaning of this?", "not a TFLite, ONNX or TOSA model"},
  };
  for (const auto& [content, message] : cases) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(content));
    expect_error(ErrorKind::invalid_model, message, [&] { Model::from_bytes(bytes); });
  }
  expect_error(ErrorKind::io, "absent.onnx", [] { Model::load("absent.onnx"); });
}

}  // namespace
}  // namespace ulna::test
