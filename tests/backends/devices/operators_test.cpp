#include <algorithm>
#include <cstdlib>
#include <thread>

#include <ulna/backend/profiler.hpp>

#include "base/data_type.hpp"
#include "base/text.hpp"
#include "tests/backends/devices/device.hpp"

// Every case of the table runs on the device, or on `cpu` if it is declined, and must agree with
// `reference`.

namespace ulna::test {
namespace {

/// ULNA_TEST_WORK limits the size of the cases that run, for a device as slow as Oclgrind.
bool is_too_large(const Graph& graph, const PlanReport& report) {
  const char* const limit = std::getenv("ULNA_TEST_WORK");
  int64_t work = 0;
  for (const Value& value : graph.values) work += 8 * value.info.shape.elements();
  for (const PlanReport::Step& step : report.steps) work += step.multiply_adds;
  return limit != nullptr && work > std::stoll(limit);
}

/// A device that rounds towards zero must keep the bits of integer operators alone.
bool is_spoilt_by_truncating(const Graph& graph) {
  return layer::is_device("truncating") && std::ranges::any_of(graph.nodes, [&](const Node& node) {
           return is_float(graph.info(node.outputs[0]).type);
         });
}

class Operators : public testing::TestWithParam<Case> {};

TEST_P(Operators, AgreeWithTheReference) {
  int taken = 0;
  for (int seed = 0; seed < GetParam().instances; ++seed) {
    std::vector<Tensor> inputs;
    const Graph graph = graph_of(GetParam(), seed, inputs);
    SCOPED_TRACE(text("seed {}\n{}", seed, to_string(graph)));
    const Options options = on_device(
        {.memory_strategy = seed % 2 == 0 ? MemoryStrategy::offsets : MemoryStrategy::no_reuse});
    const PlanReport report =
        Plan(Context(), make_runtime(options, built_in_backends()), graph).report();
    taken += uses_device(report);
    if (!uses_device(report) || is_too_large(graph, report) || is_spoilt_by_truncating(graph))
      continue;
    const Tensor expected = run_guarded(graph, inputs, {.backends = {"reference"}, .threads = 1});
    ASSERT_TRUE(agrees(run_guarded(graph, inputs, options), expected, 2e-5));
  }
  // Kernels here take few of these, or none.
  const std::array declined{"wide_integers",     "exact_pairs",
                            "fourier",           "top_k",
                            "cached_attention",  "integer_functions",
                            "cumulate",          "any_top_k",
                            "indexed_elements",  "unique",
                            "overlap_add",       "interpolate",
                            "any_fourier",       "suppress_overlaps",
                            "quantized_softmax", "quantized_l2_normalize"};
  if (std::ranges::count(declined, GetParam().name) == 0) {
    EXPECT_GE(taken, GetParam().instances / 3);
  }
}

INSTANTIATE_TEST_SUITE_P(Products, Operators,
                         testing::ValuesIn(product_cases().begin(), product_cases().end()),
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

/// Two convolutions, with an addition and a pool.
Graph small_network(std::vector<Tensor>& inputs) {
  const auto make = [](Draw& draw) {
    const ValueId x = draw.floats({1, 6, 5, 7});
    const ValueId other = draw.floats({1, 2, 1, 5});
    const ValueId y = draw.conv(draw.conv(x, 6, 1), 5, 1);
    const ValueId pooled = draw.add(op::Pool{PoolKind::maximum, Window::dense({5, 5})}, {y});
    return draw.binary(BinaryKind::subtract, pooled, other);
  };
  return graph_of({"small", 1, make}, 0, inputs);
}

TEST(Device, FastMathStoresWeightsAndLinksInSixteenBits) {
  std::vector<Tensor> inputs;
  const Graph graph = small_network(inputs);
  const double error = relative_error(run_guarded(graph, inputs, on_device({.fast_math = true})),
                                      run(graph, inputs)[0]);
  EXPECT_GT(error, 1e-5);
  EXPECT_LT(error, 2e-3);
}

TEST(Device, ARunWaitsOnceAndTimesEachKernel) {
  std::vector<Tensor> inputs;
  const Graph graph = small_network(inputs);
  const Plan plan = plan_on_device(graph);
  const std::vector outputs{Tensor(graph.info(graph.outputs[0]))};
  Profiler profiler;
  plan.execute(Context(), inputs, outputs, &profiler);
  std::vector<std::string> kernels;
  for (const ProfileEvent& event : profiler.events()) {
    if (event.kind == ProfileEvent::Kind::backend) kernels.push_back(event.name);
  }
  EXPECT_THAT(kernels, testing::ElementsAre("gemm", "gemm", "pool", "chain"));
  EXPECT_EQ(std::ranges::count(profiler.events(), "wait", &ProfileEvent::name), 1);
  EXPECT_TRUE(agrees(outputs[0], run(graph, inputs)[0], 2e-5));
}

TEST(Device, ThreadsShareAPlan) {
  std::vector<Tensor> inputs;
  const Graph graph = small_network(inputs);
  const Tensor expected = run(graph, inputs)[0];
  const Plan plan = plan_on_device(graph);
  const auto work = [&] {
    for (int i = 0; i < 20; ++i) {
      const std::vector outputs{Tensor(expected.info())};
      plan.execute(Context(), inputs, outputs);
      EXPECT_TRUE(agrees(outputs[0], expected, 2e-5));
    }
  };
  const std::array<std::jthread, 3> threads{std::jthread(work), std::jthread(work),
                                            std::jthread(work)};
}

TEST(Device, AnIndexOutOfRangeFailsOnlyItsOwnRun) {
  Network network;
  const ValueId data = network.floats({3});
  const ValueId y = network.add(op::Gather{}, {data, network.input({DataType::int64, {}})});
  const Plan plan = plan_on_device(std::move(network).finish({y}));
  const std::vector outputs{Tensor(DataType::float32, {})};
  const auto pick = [&](int64_t index) {
    plan.execute(Context(),
                 std::vector{floats({3}, {4, 5, 6}), indices({}, {static_cast<double>(index)})},
                 outputs);
    return outputs[0].values<float>()[0];
  };
  for (const int64_t index : {int64_t{3}, int64_t{-4}, int64_t{1} << 32}) {
    EXPECT_THAT([&] { pick(index); }, fails_with(ErrorKind::invalid_argument, "out of range"));
    EXPECT_EQ(pick(-1), 6);
  }
}

TEST(Device, FailuresAreErrors) {
  const std::shared_ptr<gpu::Device> device = open_tested();
  EXPECT_THAT([&] { device->make_buffer(size_t{1} << 40); },
              fails_with(ErrorKind::out_of_memory, "has no buffer of"));
  EXPECT_THAT([] { open_tested("no such"); },
              fails_with(ErrorKind::invalid_argument, "choose from 0 "));
  if (layer::is_device("minimum")) return;
  EXPECT_THAT(([&] { device->kernel({"gemm"}, {}); }),
              fails_with(ErrorKind::backend, "can't compile the kernel gemm"));
}

}  // namespace
}  // namespace ulna::test
