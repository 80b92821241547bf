#include "gpu/backend.hpp"

#include <utility>

#include <gmock/gmock.h>

#include <ulna/backend/profiler.hpp>

#include "backends/built_in.hpp"
#include "gpu/parameters.hpp"
#include "runtime/plan.hpp"
#include "runtime/registry.hpp"
#include "tests/support/graphs.hpp"

// A second device, which has no driver and only notes what it is asked to launch.

namespace ulna::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Pair;

struct Bytes : gpu::DeviceBuffer {
  std::vector<std::byte> content;
};

struct NotedKernel : gpu::Kernel {
  NotedKernel() { ++built; }
  ~NotedKernel() override { ++freed; }

  static inline int built = 0;
  static inline int freed = 0;
  gpu::KernelSpec spec;
};

std::vector<gpu::Launch> launched;

struct NotingQueue final : gpu::Queue {
  void add(const gpu::Launch& launch, const Operands& operands) override {
    // Only the trials of tuning are profiled.
    if (!operands.profiler) launched.push_back(launch);
  }
  void wait(Profiler* profiler) override {
    if (profiler) profiler->add({.duration = 1});
  }
};

/// It ignores the memory that it is bound to, since no kernel reads that.
struct IdleHandle final : TensorHandle {
  IdleHandle(TensorInfo info, const std::shared_ptr<Allocator>& allocator)
      : TensorHandle(allocator), own(std::move(info)) {}

  const TensorInfo& info() const override { return own.info(); }
  const Shape& strides() const override { return byte_strides; }
  void bind(const MemoryRegion& /*region*/) override {}
  std::byte* map(bool /*blocking*/) override { return own.mutable_bytes().data(); }
  void unmap() override {}

  Tensor own;
  Shape byte_strides = dense_strides(own.shape(), static_cast<int64_t>(size_of(own.type())));
};

struct IdleFactory final : TensorHandleFactory {
  std::string id() const override { return "noting"; }
  std::unique_ptr<TensorHandle> make(const TensorInfo& info,
                                     const std::shared_ptr<Allocator>& allocator) const override {
    return std::make_unique<IdleHandle>(info, allocator);
  }
};

/// Its buffers hold one of the images below, so an arena of several must be split.
struct NotingDevice final : gpu::Device {
  NotingDevice() : Device({.name = "noting", .largest_group = 128, .largest_buffer = 512}) {}

  std::shared_ptr<gpu::DeviceBuffer> make_buffer(size_t bytes) const override {
    EXPECT_LE(bytes, traits().largest_buffer);
    return std::make_shared<Bytes>();
  }
  gpu::BufferPointer upload(std::span<const std::byte> bytes) const override {
    return std::make_shared<Bytes>(Bytes{{}, {bytes.begin(), bytes.end()}});
  }
  std::unique_ptr<gpu::Queue> make_queue() override { return std::make_unique<NotingQueue>(); }
  void add_factories(HandleFactoryRegistry& registry) override {
    registry.add(std::make_shared<IdleFactory>());
  }
  std::unique_ptr<gpu::Kernel> build(const gpu::KernelSpec& spec,
                                     const std::filesystem::path& /*cache*/) const override {
    auto kernel = std::make_unique<NotedKernel>();
    kernel->spec = spec;
    return kernel;
  }
};

std::shared_ptr<gpu::Device> open_noting(const BackendOptionValues& /*options*/) {
  static const auto device = std::make_shared<NotingDevice>();
  return device;
}

Plan plan_of(const Graph& graph, Options options = {}) {
  static const bool registered = (register_backend(gpu::backend_info("noting", open_noting)), true);
  EXPECT_TRUE(registered);
  options.backends = {"noting", "reference"};
  options.backend_options["noting"]["cache"] = "off";
  return {Context(), make_runtime(options, built_in_backends()), graph};
}

std::vector<gpu::Launch> launches_of(const Graph& graph, const Options& options = {}) {
  std::vector<Tensor> inputs;
  for (const ValueId input : graph.inputs) inputs.emplace_back(graph.info(input));
  const std::vector outputs{Tensor(graph.info(graph.outputs[0]))};
  plan_of(graph, options).execute(Context(), inputs, outputs);
  return std::exchange(launched, {});
}

const gpu::KernelSpec& spec_of(const gpu::Launch& launch) {
  return static_cast<const NotedKernel*>(launch.kernel.get())->spec;
}

template <class Parameters>
const Parameters& parameters_of(const gpu::Launch& launch) {
  const auto& bytes = static_cast<const Bytes&>(*launch.parameters);
  return *reinterpret_cast<const Parameters*>(bytes.content.data());
}

Graph two_convolutions() {
  Network network;
  const ValueId y = network.conv(network.conv(network.floats({1, 4, 4, 8}), 8), 8);
  return std::move(network).finish({y});
}

TEST(Gpu, AResidualAClampAndAnActivationAreOneEpilogue) {
  Network network;
  const ValueId x = network.floats({1, 4, 4, 8});
  ValueId y = network.binary(BinaryKind::add, network.conv(x, 8), x);
  y = network.add(op::Clamp{{-1, 6}}, {y});
  y = network.add(op::Unary{UnaryKind::hard_swish}, {y});
  const std::vector launches = launches_of(std::move(network).finish({y}));
  ASSERT_EQ(launches.size(), 1);
  EXPECT_EQ(spec_of(launches[0]).name, "gemm");
  const auto& product = parameters_of<gpu::Product>(launches[0]);
  EXPECT_TRUE(product.has_residual);
  EXPECT_THAT((std::array{product.min, product.max}), ElementsAre(-1, 6));
  EXPECT_EQ(product.activation, gpu::hard_swish_activation);
}

TEST(Gpu, AChainEndsWhereAResultHasASecondUse) {
  Network network;
  const auto unary = [&](UnaryKind kind, ValueId x) { return network.add(op::Unary{kind}, {x}); };
  const ValueId shared = unary(UnaryKind::exp, unary(UnaryKind::abs, network.floats({5})));
  const ValueId y = network.binary(BinaryKind::add, unary(UnaryKind::sin, shared), shared);
  const PlanReport report = plan_of(std::move(network).finish({y})).report();
  std::vector<std::string> steps;
  steps.reserve(report.steps.size());
  for (const PlanReport::Step& step : report.steps) steps.push_back(step.op);
  EXPECT_THAT(steps, ElementsAre("copy", "abs+exp", "sin+add", "copy"));
}

TEST(Gpu, FastMathNarrowsOnlyTheLinkBetweenProducts) {
  const std::vector launches = launches_of(two_convolutions(), {.fast_math = true});
  ASSERT_EQ(launches.size(), 2);
  for (const int i : {0, 1}) {
    EXPECT_THAT(spec_of(launches[i]).macros, Contains(Pair("FLOAT16_INPUT", i)));
    EXPECT_THAT(spec_of(launches[i]).macros, Contains(Pair("FLOAT16_OUTPUT", 1 - i)));
  }
}

TEST(Gpu, PlansShareKernelsAndPackedWeights) {
  const Graph graph = two_convolutions();
  const std::vector first = launches_of(graph);
  const std::vector second = launches_of(graph);
  EXPECT_EQ(first[0].kernel, second[1].kernel);
  EXPECT_EQ(first[0].arguments[1].buffer, second[0].arguments[1].buffer);
  EXPECT_NE(first[0].arguments[1].buffer, first[1].arguments[1].buffer);
}

TEST(Gpu, KernelsThatLoseInTuningAreBuiltOnceAndThenFreed) {
  const Graph graph = two_convolutions();
  launches_of(graph);
  NotedKernel::built = NotedKernel::freed = 0;
  Options tuned;
  tuned.backend_options["noting"]["tune"] = "on";
  launches_of(graph, tuned);
  // Both products try ten tiles. All tie, so the first wins, which the untuned plan has built.
  EXPECT_EQ(NotedKernel::built, 9);
  EXPECT_EQ(NotedKernel::freed, 9);
  launches_of(graph);
  EXPECT_EQ(NotedKernel::built, 9);
}

TEST(Gpu, WhatNoKernelHasIsDeclinedByName) {
  Network network;
  const ValueId y = network.add(op::Unary{UnaryKind::atanh}, {network.floats({5})});
  const PlanReport::Step step = plan_of(std::move(network).finish({y})).report().steps.at(0);
  EXPECT_EQ(step.backend, "reference");
  EXPECT_EQ(step.refusals.at(0).reason, "has no kernel for atanh");
}

}  // namespace
}  // namespace ulna::test
