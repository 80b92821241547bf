// Stages, control flow, state and custom operators, on programs that no importer made.

#include <atomic>
#include <numeric>
#include <thread>

#include "program/custom.hpp"
#include "session/model_access.hpp"
#include "session/stage_cache.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/sessions.hpp"

namespace ulna::test {
namespace {

using instruction::Append;
using instruction::Jump;
using instruction::Move;
using testing::ElementsAre;

TEST_F(Programs, AShapeIsTracedOnce) {
  const Slot x = input(any_vector);
  const Session session = finish({binary(BinaryKind::multiply, x, x)});
  for (int pass = 0; pass < 3; ++pass) {
    EXPECT_THAT(values_of(session.run({floats({3})})[0]), ElementsAre(9));
    EXPECT_THAT(values_of(session.run({floats({1, 2})})[0]), ElementsAre(1, 4));
  }
  EXPECT_EQ(lowerings_["multiply"], 2);
}

TEST_F(Programs, TheLeastRecentlyUsedStageIsDropped) {
  const Slot x = input(any_vector);
  const Session session =
      finish({node("multiply", {x},
                   [](TracedNode& n) {
                     // This needs the length as a number, so each has a stage of its own.
                     const int64_t length = n.builder().shape(n.input(0))[0];
                     n.set_output(0, n.builder().binary(BinaryKind::multiply, n.input(0),
                                                        static_cast<double>(length)));
                   })},
             {.prepare = false});
  const auto run = [&](int length) { session.run({Tensor(DataType::float32, {length})}); };
  const int lengths = StageCache::node_budget / StageCache::stage_overhead + 2;
  for (int length = 2; length <= lengths; ++length) {
    run(1);
    run(length);
  }
  EXPECT_EQ(lowerings_["multiply"], lengths);
  run(2);
  EXPECT_EQ(lowerings_["multiply"], lengths + 1);
}

TEST_F(Programs, OnlyElementsThatDecideAShapeAreSpecialisedOn) {
  const Slot x = input(any_vector);
  const Slot rows = node("rows", {x, input({int64})}, [](TracedNode& n) {
    const int64_t count = n.known_integers(1)[0];
    const int64_t length = n.builder().shape(n.input(0))[0];
    n.set_output(0, n.builder().reshape(n.input(0), {count, length / count}));
  });
  const Session session = finish({gather(rows, input({int64}))});
  const auto run = [&](int64_t count, int64_t row) {
    return values_of(session.run({floats({1, 2, 3, 4}), integer(count), integer(row)})[0]);
  };
  EXPECT_THAT(run(2, 0), ElementsAre(1, 2));
  EXPECT_THAT(run(2, 1), ElementsAre(3, 4));
  EXPECT_EQ(lowerings_["gather"], 1);
  EXPECT_THAT(run(4, 1), ElementsAre(2));
  EXPECT_EQ(lowerings_["gather"], 2);
}

TEST_F(Programs, ANewCountTracesOnlyWhatFollowsIt) {
  const Slot x = input({DataType::float32, {3}});
  const Session session = finish({gather(x, positive_places(x))});
  EXPECT_FALSE(session.report().complete);
  EXPECT_THAT(values_of(session.run({floats({1, -2, 3})})[0]), ElementsAre(1, 3));
  EXPECT_THAT(values_of(session.run({floats({-1, 5, 6})})[0]), ElementsAre(5, 6));
  EXPECT_THAT(values_of(session.run({floats({-1, -5, -6})})[0]), ElementsAre());
  EXPECT_EQ(lowerings_["find"], 1);
  EXPECT_EQ(lowerings_["gather"], 2);
}

TEST_F(Programs, ABranchIsTracedAheadOrElseWhenFirstTaken) {
  const Slot x = input({DataType::float32, {1}});
  const Slot y = copy_of(x);
  const Label end = program_.add_label();
  emit(Jump{end, binary(BinaryKind::less, x, constant(floats({0})))});
  emit(Move{{binary(BinaryKind::multiply, x, x)}, {y}});
  program_.place(end);
  for (const bool prepare : {false, true}) {
    lowerings_.clear();
    const Session session = finish({y}, {.prepare = prepare});
    EXPECT_THAT(values_of(session.run({floats({2})})[0]), ElementsAre(2));
    EXPECT_EQ(lowerings_["multiply"], prepare ? 1 : 0);
    EXPECT_THAT(values_of(session.run({floats({-2})})[0]), ElementsAre(4));
    EXPECT_THAT(values_of(session.run({floats({-3})})[0]), ElementsAre(9));
    EXPECT_EQ(lowerings_["multiply"], 1);
  }
}

TEST_F(Programs, ALoopsBodyIsTracedOnce) {
  const Slot x = input({DataType::float32, {1}});
  const Slot power = copy_of(constant(floats({1})));
  const Slot passes = copy_of(constant(Tensor(int64, {0})));
  repeat(input({int64}), [&](Slot i) {
    emit(Move{{binary(BinaryKind::multiply, power, x)}, {power}});
    emit(Append{passes, i});
  });
  const Session session = finish({power, passes});

  for (const int count : {0, 1, 100, 7}) {
    const std::vector<Tensor> outputs = session.run({floats({2}), integer(count)});
    std::vector<int64_t> expected(count);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_THAT(values_of(outputs[0]), ElementsAre(std::ldexp(1.0F, count)));
    EXPECT_EQ(values_of<int64_t>(outputs[1]), expected);
  }
  EXPECT_EQ(lowerings_["multiply"], 1);
}

TEST_F(Programs, MovesHappenAllAtOnce) {
  const Slot a = copy_of(input(any_vector));
  const Slot b = copy_of(input(any_vector));
  repeat(constant(integer(3)), [&](Slot) { emit(Move{{a, b}, {b, a}}); });
  const std::vector<Tensor> outputs = finish({a, b}).run({floats({1}), floats({2, 3})});
  EXPECT_THAT(values_of(outputs[0]), ElementsAre(2, 3));
  EXPECT_THAT(values_of(outputs[1]), ElementsAre(1));
}

TEST_F(Programs, ReadingAnUnwrittenTensorIsRefusedAtLoad) {
  expect_error(ErrorKind::invalid_model, "before anything writes it",
               [&] { finish({binary(BinaryKind::add, input(any_vector), slot())}); });
}

TEST_F(Programs, StateIsKeptClonedAndReset) {
  Session session = accumulator();
  const Tensor first = session.run({integer(0)})[0];
  EXPECT_EQ(pick(session, 0), 2);
  const Session clone = session.clone();
  EXPECT_EQ(pick(session, 1), 12);
  session.reset();
  EXPECT_EQ(pick(session, 1), 10);
  EXPECT_EQ(pick(clone, 0), 3);
  EXPECT_THAT(values_of(first), ElementsAre(1));
  EXPECT_EQ(lowerings_["add"], 1);
}

TEST_F(Programs, AFailedRunLeavesStateAlone) {
  const Session session = accumulator();
  EXPECT_EQ(pick(session, 1), 10);
  EXPECT_THROW(pick(session, 2), Error);
  const std::vector<Tensor> wrong_size{floats({0, 0})};
  EXPECT_THROW(session.run_into(std::vector{integer(0)}, wrong_size), Error);
  EXPECT_EQ(pick(session, 0), 11);
}

TEST_F(Programs, StateDoesNotLiveInTheCallersBuffers) {
  const Slot delayed = variable(floats({0}));
  const Slot previous = copy_of(delayed);
  emit(Move{{input({DataType::float32, {1}})}, {delayed}});
  const Session session = finish({previous});

  const std::vector<Tensor> buffer{floats({0})};
  for (const float step : {1.0F, 2.0F, 3.0F}) {
    buffer[0].mutable_values<float>()[0] = step;
    session.run_into(buffer, buffer);
    EXPECT_THAT(values_of(buffer[0]), ElementsAre(step - 1));
  }
}

TEST_F(Programs, ThreadsTakeTurnsWithState) {
  const Session session = accumulator();
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int run = 0; run < 50; ++run) pick(session, 0);
    });
  }
  threads.clear();
  EXPECT_EQ(pick(session, 0), 401);
}

TEST_F(Programs, ThreadsShareStagesOfChangingShapes) {
  const Slot x = input(any_vector);
  const Session session = finish({gather(x, positive_places(x))});
  std::atomic<int> agreed = 0;
  std::vector<std::jthread> threads(8);
  for (int index = 0; index < 8; ++index) {
    threads[index] = std::jthread([&, index] {
      for (int run = 0; run < 50; ++run) {
        const std::vector<float> kept((run * 7 + index) % 23, index + 1.0F);
        std::vector<float> all = kept;
        all.push_back(-1);
        agreed += values_of(session.run({floats(all)})[0]) == kept;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(agreed, 400);
}

/// Repeats its input as often as its attribute says, and refuses negative elements.
CustomOperator repeater() {
  const auto describe = [](std::span<const TensorInfo> in, const CustomAttributes& attributes) {
    const int64_t times = attributes.tensors.at("times").values<int64_t>()[0];
    return std::vector<TensorInfo>{{in[0].type, {in[0].shape[0] * times}}};
  };
  const auto run = [](std::span<const Tensor> in, std::span<const Tensor> out, const auto&) {
    const std::vector<float> x = values_of(in[0]);
    if (x[0] < 0) throw Error(ErrorKind::invalid_argument, "it is negative");
    const std::span<float> y = out[0].mutable_values<float>();
    for (size_t i = 0; i < y.size(); ++i) y[i] = x[i % x.size()];
  };
  return {describe, run};
}

TEST_F(Programs, ACustomOperatorRunsAmongOthers) {
  const LowerNode twice = custom_lowering("repeat", repeater(), {{{"times", integer(2)}}});
  const Slot x = input(any_vector);
  const Slot y = node("repeat", {binary(BinaryKind::add, x, x)}, twice);
  const Session session = finish({binary(BinaryKind::multiply, y, y)});
  EXPECT_THAT(values_of(session.run({floats({1, 2})})[0]), ElementsAre(4, 16, 4, 16));
  expect_error(ErrorKind::invalid_argument, "it is negative", [&] { session.run({floats({-1})}); });
  EXPECT_THAT(values_of(session.run({floats({3})})[0]), ElementsAre(36, 36));
}

TEST_F(Programs, ACustomOperatorGetsReadOnlyInputsAndTheCallersFloatMode) {
  CustomOperator halve = repeater();
  halve.run = [](std::span<const Tensor> in, std::span<const Tensor> out, const CustomAttributes&) {
    EXPECT_FALSE(in[0].writable());
    out[0].mutable_values<float>()[0] = in[0].values<float>()[0] / 2;
  };
  const LowerNode lower = custom_lowering("halve", halve, {{{"times", integer(1)}}});
  const Session session = finish({node("halve", {input(any_vector)}, lower)});
  EXPECT_THAT(values_of(session.run({floats({0x1p-126F})})[0]), ElementsAre(0x1p-127F));
}

TEST_F(Programs, ACustomOperatorNeedsBothFunctions) {
  expect_error(ErrorKind::invalid_argument, "needs both",
               [] { custom_lowering("repeat", {.run = repeater().run}, {}); });
}

}  // namespace
}  // namespace ulna::test
