#include <cmath>

#include <gmock/gmock.h>

#include <ulna/session.hpp>

#include "backends/built_in.hpp"
#include "backends/cpu/kernels/isa.hpp"
#include "backends/cpu/kernels/kernels.hpp"
#include "base/text.hpp"
#include "runtime/plan.hpp"
#include "runtime/registry.hpp"
#include "tests/backends/table/checks.hpp"

namespace ulna::test {
namespace {

using testing::HasSubstr;
using testing::Not;

Options fast(const std::string& isa, int threads = 1) {
  return {.backends = {"cpu"}, .threads = threads, .fast_math = true, .isa = isa};
}

std::string kernels_of(const Graph& graph, const Options& options) {
  std::vector<std::string> names;
  const Plan plan(Context(), make_runtime(options, built_in_backends()), graph);
  for (const PlanReport::Step& step : plan.report().steps) names.push_back(step.kernel);
  return join(names, "; ");
}

class Float16 : public testing::Test {
 protected:
  void SetUp() override {
    for (const kernels::Isa& isa : kernels::available_isas()) {
      if (isa.kernels->float16s != nullptr && isa.kernels->bfloat16s == nullptr) isa_ = isa.name;
    }
    if (isa_.empty()) GTEST_SKIP() << "this processor has no float16 arithmetic";
  }

  /// The error of the graph under `fast_math`, which must be the same on any number of threads.
  double error_of(const Graph& graph, const std::vector<Tensor>& inputs) const {
    const Tensor serial = run_guarded(graph, inputs, fast(isa_));
    EXPECT_TRUE(agrees(run_guarded(graph, inputs, fast(isa_, 3)), serial, 0));
    return relative_error(serial, run_guarded(graph, inputs, {.backends = {"cpu"}, .threads = 1}));
  }

  static ValueId uniform(Network& net, const Shape& shape, double value) {
    return net.constant(floats(shape, Values(shape.elements(), value)));
  }

  /// Two pointwise layers of 32 channels, with one value for all the weights of each.
  static Graph two_layers(double first, double second) {
    Network net;
    const op::Conv pointwise{Window::dense({1, 1})};
    const ValueId x = net.floats(image);
    const ValueId wide = net.add(pointwise, {x, uniform(net, {32, 1, 1, 32}, first)});
    const ValueId y = net.add(pointwise, {wide, uniform(net, {32, 1, 1, 32}, second)});
    return std::move(net).finish({y});
  }

  static inline const Shape image{1, 40, 40, 32};
  std::string isa_;
};

/// Layers of every kind and epilogue in a row, with all the ragged edges that tiles can have.
ValueId chain(Draw& draw) {
  const int64_t side = draw.chance(0.1) ? 48 : 13;
  const Shape shape{draw.between(1, 2), draw.between(1, side), draw.between(side / 3, side),
                    draw.between(1, 40)};
  ValueId x = draw.floats(shape);
  for (int64_t left = draw.between(1, 4); left > 0; --left) {
    const int64_t channels = draw.shape(x).back();
    const bool is_depthwise = channels >= 16 && draw.chance();
    const Window window =
        is_depthwise || draw.chance(0.3) ? draw.window(draw.shape(x), 5) : Window::dense({1, 1});
    const int64_t filters = is_depthwise ? channels : draw.channels();
    const Shape weights{filters, window.size[0], window.size[1], is_depthwise ? 1 : channels};
    ValueIds operands{x, draw.weights(weights)};
    if (draw.chance(0.8)) operands.push_back(draw.weights({filters}));
    x = draw.add(op::Conv{window, is_depthwise ? channels : 1}, operands);
    if (draw.chance(0.3)) x = draw.binary(BinaryKind::add, x, draw.floats(draw.shape(x)));
    if (draw.chance()) x = draw.clamp(x, {-1, draw.chance() ? 6 : HUGE_VAL});
    if (draw.chance(0.2)) {
      x = draw.unary(UnaryKind::hard_swish, x);
    } else if (draw.chance(0.2)) {
      x = draw.binary(BinaryKind::prelu, x, draw.weights({filters}));
    }
  }
  return x;
}

TEST_F(Float16, ChainsStayWithinItsError) {
  int narrow_depthwise = 0;
  for (int seed = 0; seed < 80; ++seed) {
    std::vector<Tensor> inputs;
    const Graph graph = graph_of({"chain", 0, chain}, seed, inputs);
    ASSERT_LE(error_of(graph, inputs), 0.01) << text("seed {}\n{}", seed, to_string(graph));
    narrow_depthwise += kernels_of(graph, fast(isa_)).find("depthwise f16") != std::string::npos;
  }
  EXPECT_GE(narrow_depthwise, 10);
}

TEST_F(Float16, NeedsFastMath) {
  const Graph graph = two_layers(1, 1);
  EXPECT_THAT(kernels_of(graph, fast(isa_)), HasSubstr("gemm f16"));
  EXPECT_THAT(kernels_of(graph, {.backends = {"cpu"}, .isa = isa_}), Not(HasSubstr("f16")));
}

TEST_F(Float16, ARunThatItCannotHoldIsDoneInFloat32) {
  const Graph graph = two_layers(100, 1e-3);
  const auto with_last = [](double usual, double last) {
    Values values(image.elements(), usual);
    values.back() = last;
    return floats(image, values);
  };
  EXPECT_GT(error_of(graph, {with_last(0.1, 0.1)}), 0);
  // The input, a sum between the layers, and then all of a faint input.
  EXPECT_EQ(error_of(graph, {with_last(0.1, 1e6)}), 0);
  EXPECT_EQ(error_of(graph, {with_last(0.1, 1000)}), 0);
  EXPECT_EQ(error_of(graph, {with_last(1e-7, 1e-6)}), 0);
}

TEST_F(Float16, FaintProductsAreDoneInFloat32) {
  const Tensor x = floats(image, Values(image.elements(), 1.3e-3));
  EXPECT_EQ(error_of(two_layers(1.1e-3, 1), {x}), 0);
}

TEST_F(Float16, AFunctionMayLeaveValuesThatAreTooFaint) {
  Network net;
  const op::Conv pointwise{Window::dense({1, 1})};
  const ValueId low = net.add(pointwise, {net.floats(image), uniform(net, {32, 1, 1, 32}, -0.625)});
  const ValueId faint = net.unary(UnaryKind::sigmoid, low);
  const ValueId y = net.add(pointwise, {faint, uniform(net, {32, 1, 1, 32}, 1000)});
  EXPECT_LT(error_of(std::move(net).finish({y}), {floats(image, Values(image.elements(), 1))}),
            1e-3);
}

TEST_F(Float16, AnOverflowThatNothingReadsIsTheSameOnAnyThreads) {
  Network net;
  const Shape shape{1, 132, 128, 4};
  Window every_other = Window::dense({1, 1});
  every_other.stride = {2, 2};
  const ValueId wide = net.conv(net.floats(shape), 32);
  const ValueId y = net.add(op::Conv{every_other}, {wide, net.weights({8, 1, 1, 32})});
  std::mt19937 random(1);
  Values values = values_of(random_tensor({DataType::float32, shape}, random));
  const Graph graph = std::move(net).finish({y});
  for (const int64_t line : {43, 45, 67, 131}) {
    Values spiked = values;
    std::fill_n(&spiked[(line * 128 + 5) * 4], 4, 6e4);
    EXPECT_EQ(error_of(graph, {floats(shape, spiked)}), 0) << line;
  }
}

TEST_F(Float16, AnInfinityStaysInItsOwnRow) {
  Network net;
  const ValueId x = net.floats({20, 33});
  const ValueId y = net.add(op::MatMul{}, {x, uniform(net, {33, 8}, 1)});
  Values values(20 * 33, 1);
  values[7 * 33] = HUGE_VAL;
  Values expected(20 * 8, 33);
  std::fill_n(&expected[7 * 8], 8, HUGE_VAL);
  const Graph graph = std::move(net).finish({y});
  EXPECT_THAT(kernels_of(graph, fast(isa_)), HasSubstr("gemm f16"));
  EXPECT_EQ(values_of(run_guarded(graph, {floats({20, 33}, values)}, fast(isa_))), expected);
}

TEST_F(Float16, WeightsThatItCannotHoldStayFloat32) {
  const Tensor x = floats(image, Values(image.elements(), 0.1));
  EXPECT_EQ(error_of(two_layers(1e5, 1e-7), {x}), 0);
}

TEST_F(Float16, ALongSumNeitherStallsNorOverflows) {
  constexpr int64_t depth = 100'001;
  Network net;
  const ValueId x = net.floats({3, depth});
  const ValueId y = net.add(op::MatMul{}, {x, uniform(net, {depth, 9}, 1)});
  const Graph graph = std::move(net).finish({y});
  EXPECT_THAT(kernels_of(graph, fast(isa_)), HasSubstr("gemm f16"));
  const Tensor ones = floats({3, depth}, Values(3 * depth, 1));
  EXPECT_THAT(values_of(run_guarded(graph, {ones}, fast(isa_))), testing::Each(depth));
}

}  // namespace
}  // namespace ulna::test
