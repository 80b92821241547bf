#include <sys/mman.h>
#include <unistd.h>

#include <ulna/backend/copy.hpp>

#include "runtime/runtime.hpp"
#include "runtime/view_access.hpp"
#include "tests/backends/devices/device.hpp"

namespace ulna::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

class OpenCl : public testing::Test {
 protected:
  void SetUp() override {
    if (!layer::is_device("mali") && !layer::is_device("adreno")) GTEST_SKIP() << "for boards";
  }

  static std::vector<std::string> kernels_of(const Graph& graph, const Options& options = {}) {
    std::vector<std::string> kernels;
    const PlanReport report = plan_on_device(graph, options).report();
    kernels.reserve(report.steps.size());
    for (const PlanReport::Step& step : report.steps) kernels.push_back(step.kernel);
    return kernels;
  }
};

TEST_F(OpenCl, BytesUseDotProducts) {
  Network net;
  const Encoding bytes = int8(0.1F, -20);
  Window window = Window::dense({3, 3});
  window.pad_before = window.pad_after = {4, 4};
  const ValueId x = net.input({bytes.type, {1, 5, 6, 24}, bytes.quantization});
  const ValueId y =
      net.add(op::Conv{window, 2}, {x, net.weights({14, 3, 3, 12}, int8(0.001F, 0))}, bytes);
  const Graph graph = std::move(net).finish({y});
  EXPECT_THAT(kernels_of(graph), Contains(HasSubstr("i8 dots")));
  std::mt19937 random(1);
  const Tensor input = random_tensor(graph.info(x), random);
  EXPECT_TRUE(agrees(run_guarded(graph, {input}, on_device()), run(graph, {input})[0], 0));
}

TEST_F(OpenCl, OnlyFastMathSumsInFloat16) {
  Network net;
  const ValueId x = net.floats({1, 6, 5, 8});
  const ValueId y = net.conv(net.conv(x, 103), 9, 3);
  const Graph graph = std::move(net).finish({y});
  EXPECT_THAT(kernels_of(graph), testing::Not(Contains(HasSubstr("f16"))));
  EXPECT_THAT(kernels_of(graph, {.fast_math = true}), Contains(HasSubstr("f16 sums")));
  std::mt19937 random(1);
  const Tensor input = random_tensor(graph.info(x), random);
  const Tensor fast = run_guarded(graph, {input}, on_device({.fast_math = true}));
  EXPECT_LT(relative_error(fast, run(graph, {input})[0]), 3e-3);
}

TEST_F(OpenCl, MaliImportsTheCallersMemoryAndDmaBufs) {
  if (!layer::is_device("mali")) GTEST_SKIP() << "for Mali";
  Network net;
  const ValueId y = net.unary(UnaryKind::negate, net.floats({3}));
  const Plan plan = plan_on_device(std::move(net).finish({y}));
  const std::vector outputs{Tensor(DataType::float32, {3})};
  const int before = layer::arm_imports;
  plan.execute(Context(), std::vector{floats({3}, {1, 2, 3})}, outputs);
  EXPECT_EQ(layer::arm_imports, before + 2);
  EXPECT_EQ(values_of(outputs[0]), (Values{-1, -2, -3}));

  const int file = memfd_create("frame", 0);
  const std::array<float, 3> frame{4, 5, 6};
  ASSERT_EQ(pwrite(file, frame.data(), sizeof frame, 128), sizeof frame);
  const std::shared_ptr<gpu::Device> device = open_tested();
  HandleFactoryRegistry registry;
  device->add_factories(registry);
  const auto handle = registry.import_factory_for("opencl")->make(outputs[0].info(), device);
  EXPECT_FALSE(handle->import(ExternalMemory::dma_buf(file, 128, 8)));
  ASSERT_TRUE(handle->import(ExternalMemory::dma_buf(file, 128, sizeof frame)));
  copy_out(*handle, outputs[0].mutable_bytes());
  EXPECT_EQ(values_of(outputs[0]), (Values{4, 5, 6}));

  const auto runtime = make_runtime(on_device(), built_in_backends());
  const Backend& backend = *runtime->backends()[0].backend;
  const auto workload = backend.make_workload(node_view(Context(), plan.graph(), 0));
  const std::unique_ptr<Stream> stream = backend.make_stream();
  const std::array<TensorHandle*, 1> in_place{handle.get()};
  workload->run({.inputs = in_place, .outputs = in_place, .stream = stream.get()});
  stream->wait(nullptr);
  ASSERT_EQ(pread(file, outputs[0].mutable_bytes().data(), sizeof frame, 128), sizeof frame);
  EXPECT_EQ(values_of(outputs[0]), (Values{-4, -5, -6}));
  close(file);
}

}  // namespace
}  // namespace ulna::test
