// One plan for many shapes, and caches that are updated where they lie.

#include <array>
#include <thread>

#include <ulna/backend/backend.hpp>
#include <ulna/backend/host_handle.hpp>

#include "base/arithmetic.hpp"
#include "tests/support/programs.hpp"

namespace ulna::test {
namespace {

using testing::Each;
using testing::ElementsAre;

Tensor ones(const Shape& shape) {
  Tensor tensor(DataType::float32, shape);
  std::ranges::fill(tensor.mutable_values<float>(), 1.0F);
  return tensor;
}

class MovingExtents : public Programs {
 protected:
  /// For `n` ones, this gives `n` copies of `n` by way of a square that is in the arena.
  Session sums_of_squares(const Options& options = {}) {
    const Slot x = input(any_vector);
    return finish({node("square", {x},
                        [](TracedNode& n) {
                          Builder& b = n.builder();
                          const ValueId column = b.reshape(n.input(0), {b.shape(n.input(0))[0], 1});
                          const ValueId square = b.binary(BinaryKind::multiply, column, n.input(0));
                          n.set_output(0,
                                       b.add(op::Reduce{ReduceKind::sum, Axes::only(1)}, {square}));
                        })},
                  options);
  }

  static void expect_sums(const Session& session, int64_t length) {
    const Tensor sums = session.run({ones({length})})[0];
    EXPECT_EQ(sums.shape(), (Shape{length, 1}));
    EXPECT_THAT(values_of(sums), Each(length));
  }
};

TEST_F(MovingExtents, ALengthWhoseSquareWraps32BitsIsRefused) {
  const Session session = sums_of_squares({.memory_limit = 64 << 20});
  expect_sums(session, 5);
  expect_error(ErrorKind::out_of_memory, has_32_bit_addresses ? "32-bit process" : "memory_limit",
               [&] { session.run({ones({32'769})}); });
  expect_sums(session, 6);
}

TEST_F(MovingExtents, OneTraceServesEveryLengthAboveOne) {
  const Session session = sums_of_squares();
  for (const int64_t length : {5, 2, 300, 6, 5, 1200, 3}) expect_sums(session, length);
  EXPECT_EQ(lowerings_["square"], 1);
  expect_sums(session, 1);
  expect_sums(session, 0);
  EXPECT_EQ(lowerings_["square"], 3);
}

TEST_F(MovingExtents, LoadingPlansForLengthsThatAreNotYetKnown) {
  const Session session = sums_of_squares();
  EXPECT_EQ(lowerings_["square"], 1);
  expect_sums(session, 5);
  EXPECT_EQ(lowerings_["square"], 1);
}

TEST_F(MovingExtents, AGuessThatDoesNotFitTheMemoryLimitIsNoError) {
  expect_sums(sums_of_squares({.memory_limit = 256 << 10}), 5);
}

TEST_F(MovingExtents, ThreadsShareAPlanAtLengthsOfTheirOwn) {
  const Session session = sums_of_squares();
  expect_sums(session, 2);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int first = 2; first < 5; ++first) {
    threads.emplace_back([&, first] {
      for (int64_t length = first; length < 120; length += 3) expect_sums(session, length);
    });
  }
}

TEST_F(MovingExtents, TheMemoryLimitIsOnWhatEachRunNeeds) {
  const Session session = sums_of_squares({.memory_limit = 5 << 20});
  expect_sums(session, 10);
  // This fits only without room to grow.
  expect_sums(session, 1000);
  EXPECT_THAT([&] { session.run({ones({2000})}); }, testing::Throws<Error>());
  expect_sums(session, 20);
  EXPECT_EQ(lowerings_["square"], 1);
}

TEST_F(MovingExtents, AProfileShowsThisRunsShapesAndAnyPlanning) {
  const Session session = sums_of_squares({.prepare = false});
  EXPECT_EQ(session.profile({ones({5})}).front().kind, ProfileEvent::Kind::planning);
  const std::vector<ProfileEvent> events = session.profile({ones({9})});
  EXPECT_EQ(events[0].kind, ProfileEvent::Kind::resizing);
  EXPECT_EQ(events[1].kind, ProfileEvent::Kind::step);
  EXPECT_EQ(events[1].shape, (Shape{9, 9}));
}

TEST_F(MovingExtents, ShapesThatTheOptionsNameAreReportedAsTheyAre) {
  const Session session = sums_of_squares({.shapes = {{"input_0", {4}}}});
  expect_sums(session, 9);
  EXPECT_EQ(session.report().tensors.front().info.shape, Shape{4});
}

TEST_F(MovingExtents, InputsThatWereEqualByChanceMayDifferLater) {
  const Slot joined = node("join", {input(any_vector), input(any_vector)}, [](TracedNode& n) {
    n.set_output(0, n.builder().concat({n.input(0), n.input(1)}, 0));
  });
  const Session session = finish({joined}, {.prepare = false});
  EXPECT_EQ(session.run({ones({3}), ones({3})})[0].size(), 6);
  EXPECT_EQ(session.run({ones({3}), ones({5})})[0].size(), 8);
  EXPECT_EQ(session.run({ones({7}), ones({2})})[0].size(), 9);
  EXPECT_EQ(lowerings_["join"], 2);
}

TEST_F(MovingExtents, ShapesThatDoNotSuitAreRefusedAsAtFirst) {
  const Session session = finish({binary(BinaryKind::add, input(any_vector), input(any_vector))});
  session.run({ones({3}), ones({3})});
  EXPECT_THAT([&] { session.run({ones({3}), ones({4})}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("can't be broadcast together")));
}

/// Adds 1 to the first element of its operand, which may have no more than 8.
class Counter final : public Backend {
 public:
  static inline int copies = 0;

  struct Step final : Workload {
    WorkloadTraits traits() const override { return {.updates = {{0, 0}}}; }
    void run(const Operands& operands) const override {
      const auto* from = reinterpret_cast<const float*>(host_address(operands.inputs[0]));
      auto* to = reinterpret_cast<float*>(host_address(operands.outputs[0]));
      if (from != to) {
        std::copy_n(from, operands.inputs[0]->shape().elements(), to);
        ++copies;
      }
      ++*to;
    }
  };

  std::vector<OperatorVersion> operators() const override { return {{"unary"}}; }
  bool takes_moving_extents() const override { return true; }
  Support supports(const NodeView& node) const override {
    return node.input_info().shape.elements() <= 8 ? Support::yes() : Support::no("is full");
  }
  std::unique_ptr<Workload> make_workload(const NodeView& /*node*/) const override {
    return std::make_unique<Step>();
  }
};

class CountingBackend : public MovingExtents {
 protected:
  static void SetUpTestSuite() {
    register_backend({.id = "counter", .make = [](const Options&, const BackendOptionValues&) {
                        return std::make_unique<Counter>();
                      }});
  }

  Slot counted(Slot x) {
    return node("count", {x}, [](TracedNode& n) {
      n.set_output(0, n.builder().unary(UnaryKind::negate, n.input(0)));
    });
  }

  Options options_{.backends = {"counter", "reference"}};
};

TEST_F(CountingBackend, ExtentsThatItDeclinesGetAPlanOfTheirOwn) {
  const Session session = finish({counted(input(any_vector))}, options_);
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_EQ(values_of(session.run({ones({3})})[0])[0], 2);
    EXPECT_EQ(values_of(session.run({ones({8})})[0])[0], 2);
    EXPECT_EQ(values_of(session.run({ones({9})})[0])[0], -1);
  }
  // The first was for a guess at the length, which it declined too.
  EXPECT_EQ(lowerings_["count"], 3);
}

TEST_F(CountingBackend, ABufferThatGoesInAndOutIsUpdatedWhereItLies) {
  const Session session = finish({counted(input(any_vector))}, options_);
  const std::array cache{ones({3})};
  Counter::copies = 0;
  session.run_into(cache, cache);
  session.run_into(cache, cache);
  EXPECT_THAT(values_of(cache[0]), ElementsAre(3, 1, 1));
  EXPECT_EQ(Counter::copies, 0);
}

TEST_F(CountingBackend, AnInputThatIsReadLaterIsCopiedFirst) {
  const Slot x = input(any_vector);
  const Slot updated = counted(x);
  const Session session = finish({updated, binary(BinaryKind::add, x, updated)}, options_);
  const std::array outputs{ones({3}), ones({3})};
  session.run_into(std::span(outputs).first(1), outputs);
  EXPECT_THAT(values_of(outputs[0]), ElementsAre(2, 1, 1));
  EXPECT_THAT(values_of(outputs[1]), ElementsAre(3, 2, 2));
}

}  // namespace
}  // namespace ulna::test
