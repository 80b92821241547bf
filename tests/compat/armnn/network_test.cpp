// Networks that are built in code: their memory, their errors, and what they can be asked.

#include <array>
#include <sstream>

#include <armnn/ArmNN.hpp>
#include <armnn/BackendHelper.hpp>
#include <armnnDeserializer/IDeserializer.hpp>
#include <armnnSerializer/ISerializer.hpp>
#include <armnnUtils/DataLayoutIndexed.hpp>
#include <armnnUtils/Permute.hpp>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

namespace armnn {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// NOLINTBEGIN(readability-identifier-naming, misc-non-private-member-variables-in-classes)

/// The softmax of twice the input, whose binding id is 7. The output's is 9.
class Built : public testing::Test {
 protected:
  Built() {
    input->GetOutputSlot(0).SetTensorInfo(info);
    input->GetOutputSlot(0).Connect(sum->GetInputSlot(0));
    input->GetOutputSlot(0).Connect(sum->GetInputSlot(1));
    sum->GetOutputSlot(0).SetTensorInfo(
        {TensorShape(Dimensionality::NotSpecified), DataType::Float32});
    sum->GetOutputSlot(0).Connect(softmax->GetInputSlot(0));
    softmax->GetOutputSlot(0).SetTensorInfo({{{1, 9}, {true, false}}, DataType::Float32});
    softmax->GetOutputSlot(0).Connect(network->AddOutputLayer(9, "y")->GetInputSlot(0));
  }

  NetworkId load(const INetworkProperties& properties = {},
                 const OptimizerOptionsOpaque& options = {}) {
    NetworkId id = -1;
    std::string error;
    runtime->LoadNetwork(id, Optimize(*network, {"CpuAcc"}, runtime->GetDeviceSpec(), options),
                         error, properties);
    return id;
  }

  void expect_right(NetworkId id) {
    std::array<float, 2> y{};
    runtime->EnqueueWorkload(id, {{7, {info, x.data()}}}, {{9, {info, y.data()}}});
    EXPECT_NEAR(y[1], right, 1e-6);
  }

  const TensorInfo info{{1, 2}, DataType::Float32};
  const std::array<float, 2> x{0, 0.5F};
  const float right = 1 / (1 + std::exp(-1.0F));
  INetworkPtr network = INetwork::Create();
  IConnectableLayer* input = network->AddInputLayer(7, "x");
  IConnectableLayer* sum = network->AddElementwiseBinaryLayer(BinaryOperation::Add, "sum");
  IConnectableLayer* softmax = network->AddSoftmaxLayer({}, "softmax");
  IRuntimePtr runtime = IRuntime::Create({});
};

struct CountingAllocator final : ICustomAllocator {
  void* allocate(size_t size, size_t /*alignment*/) override {
    ++live;
    return operator new(size);
  }
  void free(void* memory) override {
    --live;
    operator delete(memory);
  }
  MemorySource GetMemorySourceType() override { return source; }

  int live = 0;
  MemorySource source = MemorySource::Malloc;
};

// NOLINTEND(readability-identifier-naming, misc-non-private-member-variables-in-classes)

TEST_F(Built, InfersShapesAndKeepsBindingIds) {
  const NetworkId id = load();
  EXPECT_EQ(runtime->GetOutputTensorInfo(id, 9).GetShape(), info.GetShape());
  EXPECT_THROW(runtime->GetInputTensorInfo(id, 0), InvalidArgumentException);
  expect_right(id);
  EXPECT_THAT(sum->InferOutputShapes({{3, 1}, {1, 4}}), ElementsAre(TensorShape{3, 4}));
}

TEST_F(Built, SaysWhatIsWrongWithALayer) {
  const auto expect_refusal = [&](const char* words) {
    EXPECT_THAT([&] { load(); }, ThrowsMessage<LayerValidationException>(HasSubstr(words)));
  };
  sum->GetOutputSlot(0).SetTensorInfo({{1, 3}, DataType::Float32});
  expect_refusal("\"sum\": its output is declared with the shape [1,3]");
  input->GetOutputSlot(0).Disconnect(sum->GetInputSlot(1));
  expect_refusal("input 1 of layer \"sum\" is not connected");
  softmax->GetOutputSlot(0).Connect(sum->GetInputSlot(1));
  expect_refusal("depends on its own output");
  EXPECT_THROW(input->GetOutputSlot(0).Connect(sum->GetInputSlot(0)), InvalidArgumentException);
  EXPECT_THROW(sum->GetInputSlot(2), InvalidArgumentException);
}

TEST_F(Built, RunsInTheMemoryOfACustomAllocator) {
  const auto allocator = std::make_shared<CountingAllocator>();
  IRuntime::CreationOptions options;
  options.m_CustomAllocatorMap = {{"CpuAcc", allocator}};
  runtime = IRuntime::Create(options);
  // Nothing can be done in place with a tensor that is larger than the output.
  IConnectableLayer* const tile = network->AddTileLayer(TileDescriptor({100, 1}));
  IConnectableLayer* const mean = network->AddMeanLayer({{0}, true});
  sum->GetOutputSlot(0).Disconnect(softmax->GetInputSlot(0));
  for (const auto& [from, to] : {std::pair{sum, tile}, {tile, mean}, {mean, softmax}}) {
    from->GetOutputSlot(0).SetTensorInfo({{}, DataType::Float32});
    from->GetOutputSlot(0).Connect(to->GetInputSlot(0));
  }
  const NetworkId id = load();
  expect_right(id);
  EXPECT_GT(allocator->live, 0);
  runtime->UnloadNetwork(id);
  EXPECT_EQ(allocator->live, 0);
  allocator->source = MemorySource::DmaBufProtected;
  EXPECT_THROW(IRuntime::Create(options), InvalidArgumentException);
}

TEST_F(Built, ReadsAndWritesDmaBufs) {
  int source = memfd_create("x", 0);
  int result = memfd_create("y", 0);
  const NetworkId id = load({MemorySource::DmaBuf, MemorySource::DmaBuf});
  EXPECT_THROW(runtime->ImportInputs(id, {{7, {info, &source}}}), MemoryImportException);
  ASSERT_EQ(write(source, x.data(), sizeof x), sizeof x);
  const std::vector<ImportedInputId> imported = runtime->ImportInputs(id, {{7, {info, &source}}});

  std::array<float, 2> y{};
  ASSERT_EQ(write(result, y.data(), sizeof y), sizeof y);
  runtime->EnqueueWorkload(id, {}, {{9, {info, &result}}}, imported);
  ASSERT_EQ(pread(result, y.data(), sizeof y, 0), sizeof y);
  EXPECT_NEAR(y[1], right, 1e-6);
  runtime->UnloadNetwork(id);
  close(source);
  close(result);
}

TEST_F(Built, ShowsEachTensorToADebugCallback) {
  const NetworkId id = load({}, {false, true});
  std::map<LayerGuid, float> seen;
  runtime->RegisterDebugCallback(id,
                                 [&](LayerGuid layer, unsigned /*slot*/, ITensorHandle* tensor) {
                                   EXPECT_EQ(tensor->GetStrides(), (TensorShape{8, 4}));
                                   seen[layer] = static_cast<const float*>(tensor->Map())[1];
                                 });
  expect_right(id);
  EXPECT_EQ(seen.size(), 3);
  EXPECT_EQ(seen[sum->GetGuid()], 1);
}

TEST_F(Built, ComesBackFromItsFile) {
  std::stringstream file;
  const auto serializer = armnnSerializer::ISerializer::Create();
  serializer->Serialize(*network);
  ASSERT_TRUE(serializer->SaveSerializedToStream(file));
  const auto deserializer = armnnDeserializer::IDeserializer::Create();
  network = deserializer->CreateNetworkFromBinary(file);
  EXPECT_EQ(deserializer->GetNetworkOutputBindingInfo(0, "y").m_BindingId, 9);
  expect_right(load());
  EXPECT_THROW(network->AddFloorLayer(), UnimplementedException);
}

TEST(LayerSupport, SaysWhyNot) {
  const TensorInfo image({1, 2, 4, 4}, DataType::Float32);
  const LayerSupportHandle support = GetILayerSupportByBackendId("CpuAcc");
  EXPECT_TRUE(support.IsBackendRegistered());
  EXPECT_TRUE(support.IsConvolution2dSupported(image, image, {}, {{2, 2, 1, 1}, DataType::Float32},
                                               EmptyOptional()));
  EXPECT_TRUE(support->IsDepthwiseConvolutionSupported(
      image, image, {}, {{1, 2, 1, 1}, DataType::Float32}, EmptyOptional()));
  std::string reason;
  NormalizationDescriptor contrast;
  contrast.m_NormMethodType = NormalizationAlgorithmMethod::LocalContrast;
  EXPECT_FALSE(
      support.IsNormalizationSupported(image, image, contrast, Optional<std::string&>(reason)));
  EXPECT_THAT(reason, HasSubstr("LocalContrast"));
  std::array<char, 200> words{};
  EXPECT_FALSE(IsFloorSupported("NoSuch", image, image, words.data(), words.size()));
  EXPECT_THAT(words.data(), HasSubstr("NoSuch"));
}

TEST(Utilities, PermuteSaysWhereEachAxisGoes) {
  const std::array<int, 12> from{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  std::array<int, 12> to{};
  const TensorShape shape = armnnUtils::Permuted(TensorShape{1, 2, 2, 3}, {0, 2, 3, 1});
  EXPECT_EQ(shape, (TensorShape{1, 3, 2, 2}));
  armnnUtils::Permute(shape, {0, 2, 3, 1}, from.data(), to.data(), sizeof(int));
  EXPECT_THAT(to, ElementsAre(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11));
  EXPECT_EQ(to[armnnUtils::DataLayoutIndexed(DataLayout::NCHW).GetIndex(shape, 0, 2, 1, 0)],
            armnnUtils::DataLayoutIndexed(DataLayout::NHWC).GetIndex({1, 2, 2, 3}, 0, 2, 1, 0));
  EXPECT_THROW(PermutationVector({0, 0}), InvalidArgumentException);
}

}  // namespace
}  // namespace armnn
