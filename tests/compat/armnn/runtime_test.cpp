// Arm NN's interface as programs for 24.x use it, and where Arm NN 20.08 would crash.

#include <numeric>

#include <armnn/ArmNN.hpp>
#include <armnnOnnxParser/IOnnxParser.hpp>
#include <armnnTfLiteParser/ITfLiteParser.hpp>
#include <gmock/gmock.h>

namespace armnn {
namespace {

using testing::HasSubstr;

class Digits : public testing::Test {
 protected:
  IOptimizedNetworkPtr optimize(const OptimizerOptionsOpaque& options = {}) {
    return Optimize(*network, {Compute::CpuAcc, "CpuRef"}, runtime->GetDeviceSpec(), options);
  }

  NetworkId load(const INetworkProperties& properties = {}) {
    NetworkId id = -1;
    std::string error;
    EXPECT_EQ(runtime->LoadNetwork(id, optimize(), error, properties), Status::Success) << error;
    return id;
  }

  InputTensors inputs(const TensorInfo& info) {
    return {{input.first, ConstTensor(info, pixels.data())}};
  }
  InputTensors inputs() { return inputs(input.second); }
  OutputTensors outputs() { return {{output.first, Tensor(output.second, scores.data())}}; }
  float total() const { return std::accumulate(scores.begin(), scores.end(), 0.0F); }

  // NOLINTBEGIN(readability-identifier-naming, misc-non-private-member-variables-in-classes)
  armnnOnnxParser::IOnnxParserPtr parser = armnnOnnxParser::IOnnxParser::Create();
  INetworkPtr network = parser->CreateNetworkFromBinaryFile(ULNA_DEMO "/digits.onnx");
  BindingPointInfo input = parser->GetNetworkInputBindingInfo("image");
  BindingPointInfo output = parser->GetNetworkOutputBindingInfo("scores");
  IRuntimePtr runtime = IRuntime::Create({});
  std::vector<float> pixels = std::vector(64, 0.5F);
  std::vector<float> scores = std::vector(10, 0.0F);
  // NOLINTEND(readability-identifier-naming, misc-non-private-member-variables-in-classes)
};

TEST_F(Digits, RunsWithOpaqueOptionsAndAProfiler) {
  EXPECT_EQ(input.second.GetShape(), TensorShape({1, 1, 8, 8}));
  OptimizerOptionsOpaque options;
  options.SetProfilingEnabled(true);
  options.AddModelOption(
      BackendOptions("CpuAcc", {{"FastMathEnabled", true}, {"NumberOfThreads", 2U}}));
  options.AddModelOption(
      BackendOptions("GpuAcc", {{"SaveCachedNetwork", false}, {"MLGOTuningFilePath", ""}}));
  NetworkId id = -1;
  ASSERT_EQ(runtime->LoadNetwork(id, optimize(options)), Status::Success);
  input.second.SetConstant();
  ASSERT_EQ(runtime->EnqueueWorkload(id, inputs(), outputs()), Status::Success);
  EXPECT_NEAR(total(), 1, 1e-5);
  std::ostringstream profile;
  runtime->GetProfiler(id)->AnalyzeEventsAndWriteResults(profile);
  EXPECT_THAT(profile.str(), HasSubstr("softmax on CpuAcc"));
  EXPECT_EQ(runtime->GetDeviceSpec().GetSupportedBackends().count("CpuRef"), 1);
}

TEST_F(Digits, ImportedBuffersAreReadAndWrittenInPlace) {
  const NetworkId id = load({true, MemorySource::Malloc, MemorySource::Malloc});
  const auto sources = runtime->ImportInputs(id, inputs(), MemorySource::Malloc);
  const auto results = runtime->ImportOutputs(id, outputs(), MemorySource::Malloc);
  ASSERT_EQ(runtime->EnqueueWorkload(id, {}, {}, sources, results), Status::Success);
  const std::vector<float> first = scores;
  pixels[27] = 9;
  ASSERT_EQ(runtime->Execute(*runtime->CreateWorkingMemHandle(id), {}, outputs(), sources),
            Status::Success);
  EXPECT_NE(scores, first);
  EXPECT_NEAR(total(), 1, 1e-5);

  EXPECT_THROW(runtime->EnqueueWorkload(id, inputs(), outputs(), sources),
               InvalidArgumentException);
  runtime->ClearImportedInputs(id, sources);
  EXPECT_THROW(runtime->EnqueueWorkload(id, {}, outputs(), sources), InvalidArgumentException);
  EXPECT_THROW(runtime->ImportInputs(id, inputs(), MemorySource::DmaBuf), MemoryImportException);
}

TEST_F(Digits, AnUnknownNetworkIsAnError) {
  const NetworkId id = load();
  ASSERT_EQ(runtime->UnloadNetwork(id), Status::Success);
  for (NetworkId unknown : {id, 99}) {
    EXPECT_EQ(runtime->EnqueueWorkload(unknown, inputs(), outputs()), Status::Failure);
    EXPECT_EQ(runtime->UnloadNetwork(unknown), Status::Failure);
    EXPECT_EQ(runtime->GetProfiler(unknown), nullptr);
    EXPECT_THROW(runtime->GetInputTensorInfo(unknown, 0), InvalidArgumentException);
    EXPECT_EQ(runtime->LoadNetwork(unknown, {nullptr, nullptr}), Status::Failure);
  }
}

TEST_F(Digits, WrongTensorsAreErrors) {
  const NetworkId id = load();
  const std::vector<InputTensors> wrong{inputs(TensorInfo({1, 63}, DataType::Float32)),
                                        inputs(TensorInfo({1, 64}, DataType::Signed32)),
                                        {{0, ConstTensor(input.second, nullptr)}},
                                        {{7, inputs()[0].second}},
                                        {}};
  for (const InputTensors& given : wrong) {
    EXPECT_THROW(runtime->EnqueueWorkload(id, given, outputs()), InvalidArgumentException);
  }
  output.second.SetShape({1, 9});
  EXPECT_THROW(runtime->EnqueueWorkload(id, inputs(), outputs()), InvalidArgumentException);
  EXPECT_EQ(total(), 0);
}

TEST_F(Digits, RefusalsAreExceptions) {
  std::vector<std::string> messages;
  const IDeviceSpec& device = runtime->GetDeviceSpec();
  EXPECT_TRUE(Optimize(*network, {"EthosNAcc", "CpuRef"}, device, OptimizerOptions(), messages));
  EXPECT_THAT(messages, testing::ElementsAre(HasSubstr("EthosNAcc")));
  EXPECT_THROW(Optimize(*network, {"EthosNAcc"}, device), InvalidArgumentException);
  EXPECT_THROW(optimize(OptimizerOptions(false, true, false, false, {}, false, true)),
               InvalidArgumentException);
  EXPECT_THROW(
      optimize({false, false, false, false, {BackendOptions("CpuAcc", {{"SveEnabled", true}})}}),
      InvalidArgumentException);
  EXPECT_THROW(parser->GetNetworkInputBindingInfo("other"), InvalidArgumentException);

  const auto tflite = armnnTfLiteParser::ITfLiteParser::Create();
  EXPECT_THROW(tflite->GetNetworkInputBindingInfo(0, "x"), ParseException);
  EXPECT_THROW(tflite->CreateNetworkFromBinaryFile("/no/such.tflite"), FileNotFoundException);
  EXPECT_THROW(tflite->CreateNetworkFromBinaryFile(nullptr), InvalidArgumentException);
  EXPECT_THROW(tflite->CreateNetworkFromBinary({9, 9, 9, 9, 'T', 'F', 'L', '3', 0}),
               ParseException);
}

}  // namespace
}  // namespace armnn
