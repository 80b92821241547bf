#pragma once

// Runs networks of one layer, through whichever Arm NN it is built against. For each it prints a
// line of JSON, and saves `NAME_TYPE.armnn` in the working folder.

#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <iostream>
#include <random>

#include <armnn/ArmNN.hpp>
#include <armnnSerializer/ISerializer.hpp>

namespace harness {

using namespace armnn;  // NOLINT(google-build-using-namespace)

/// A shape, and how its elements are made.
struct Port {
  enum Kind : uint8_t { real, positive, index, truth };

  Port(std::initializer_list<unsigned> extents) : shape(extents) {}
  Port(const TensorShape& extents, Kind how, std::vector<int32_t> given = {})
      : shape(extents), kind(how), values(std::move(given)) {}
  // NOLINTNEXTLINE(google-explicit-constructor): the cases list ports of every form together.
  Port(const TensorInfo& stated) : shape(stated.GetShape()), info(stated) {}

  TensorShape shape;
  Kind kind = real;
  std::vector<int32_t> values;
  Optional<TensorInfo> info;
};

class Trial {
 public:
  explicit Trial(DataType type) : type_(type) {}

  bool is_float() const { return type_ == DataType::Float32; }
  INetwork* operator->() { return network_.get(); }

  TensorInfo info_of(const Port& port, float scale, int offset) const {
    if (port.info.has_value()) return port.info.value();
    if (port.kind == Port::index) return {port.shape, DataType::Signed32};
    if (port.kind == Port::truth) return {port.shape, DataType::Boolean};
    return is_float() ? TensorInfo(port.shape, type_)
                      : TensorInfo(port.shape, type_, scale, offset);
  }

  /// Seeded elements, which live as long as this.
  ConstTensor& random(const TensorInfo& info, const Port& port = {1}) {
    memory_.emplace_back(info.GetNumBytes());
    const size_t width = GetDataTypeSize(info.GetDataType());
    for (size_t i = 0; i < info.GetNumElements(); ++i) {
      int32_t whole = static_cast<int32_t>(random_() % 201) - 100;
      if (port.kind == Port::positive) whole = std::abs(whole) + 10;
      if (port.kind == Port::truth) whole &= 1;
      if (!port.values.empty()) whole = port.values[i];
      const float real = static_cast<float>(whole) / 50;
      const bool is_real = info.GetDataType() == DataType::Float32;
      std::memcpy(&memory_.back()[i * width], is_real ? static_cast<const void*>(&real) : &whole,
                  width);
    }
    tensors_.emplace_back(info, static_cast<const void*>(memory_.back().data()));
    return tensors_.back();
  }

  ConstTensor& weights(const Port& port) { return random(info_of(port, weight_scale, 0), port); }

  Optional<ConstTensor> bias(unsigned count) {
    return Optional<ConstTensor>(
        random(is_float() ? TensorInfo({count}, type_)
                          : TensorInfo({count}, DataType::Signed32, input_scale * weight_scale)));
  }

  /// An operand that is a constant layer.
  void attach(const ConstTensor& tensor, IConnectableLayer* layer, unsigned slot) {
    IOutputSlot& source = network_->AddConstantLayer(tensor)->GetOutputSlot(0);
    source.SetTensorInfo(tensor.GetInfo());
    source.Connect(layer->GetInputSlot(slot));
  }

  /// `keeps_scale` is for layers that only move elements.
  void run(const std::string& name, IConnectableLayer* layer, const std::vector<Port>& inputs,
           const std::vector<Port>& outputs, bool keeps_scale) {
    InputTensors sources;
    OutputTensors results;
    for (unsigned i = 0; i < inputs.size(); ++i) {
      const TensorInfo info = info_of(inputs[i], input_scale, 3);
      sources.emplace_back(10 + i, random(info, inputs[i]));
      IOutputSlot& source = network_->AddInputLayer(sources.back().first, "x")->GetOutputSlot(0);
      source.SetTensorInfo(info);
      source.Connect(layer->GetInputSlot(i));
    }
    for (unsigned i = 0; i < outputs.size(); ++i) {
      const TensorInfo info =
          keeps_scale ? info_of(outputs[i], input_scale, 3) : info_of(outputs[i], 0.07F, -5);
      memory_.emplace_back(info.GetNumBytes());
      results.emplace_back(20 + i, Tensor(info, memory_.back().data()));
      layer->GetOutputSlot(i).SetTensorInfo(info);
      layer->GetOutputSlot(i).Connect(
          network_->AddOutputLayer(results.back().first)->GetInputSlot(0));
    }

    const std::string title = name + (is_float() ? "_float" : "_int8");
    std::cout << R"({"name": ")" << title << '"';
    try {
      const IRuntimePtr runtime = IRuntime::Create(IRuntime::CreationOptions());
      NetworkId id = 0;
      IOptimizedNetworkPtr plan =
          Optimize(*network_, {"CpuAcc", "CpuRef"}, runtime->GetDeviceSpec());
      if (!plan || runtime->LoadNetwork(id, std::move(plan)) != Status::Success)
        throw Exception("refused");
      runtime->EnqueueWorkload(id, sources, results);
      const auto serializer = armnnSerializer::ISerializer::Create();
      serializer->Serialize(*network_);
      std::ofstream file(title + ".armnn", std::ios::binary);
      serializer->SaveSerializedToStream(file);
      print("inputs", sources);
      print("outputs", results);
    } catch (const Exception& error) {
      std::cerr << title << ": " << error.what() << '\n';
    }
    std::cout << "}\n";
  }

 private:
  static constexpr float input_scale = 0.02F;
  static constexpr float weight_scale = 0.005F;

  /// Each tensor as its type, its shape, and its bytes.
  template <class Tensors>
  static void print(const char* role, const Tensors& tensors) {
    std::cout << ", \"" << role << "\": [";
    for (const auto& entry : tensors) {
      const auto& tensor = entry.second;
      std::cout << (&entry == &tensors.front() ? "[\"" : ", [\"")
                << GetDataTypeName(tensor.GetDataType()) << "\", " << tensor.GetShape() << ", [";
      const auto* const bytes = static_cast<const uint8_t*>(tensor.GetMemoryArea());
      for (unsigned i = 0; i < tensor.GetNumBytes(); ++i)
        std::cout << (i > 0 ? "," : "") << +bytes[i];
      std::cout << "]]";
    }
    std::cout << ']';
  }

  DataType type_;
  INetworkPtr network_ = INetwork::Create();
  std::minstd_rand random_{1};
  std::deque<std::vector<uint8_t>> memory_;
  std::deque<ConstTensor> tensors_;
};

using Add = std::function<IConnectableLayer*(Trial&)>;

inline void computes(const std::string& name, const std::vector<Port>& inputs,
                     const std::vector<Port>& outputs, const Add& add, bool keeps_scale = false) {
  for (const DataType type : {DataType::Float32, DataType::QAsymmS8}) {
    Trial trial(type);
    trial.run(name, add(trial), inputs, outputs, keeps_scale);
  }
}

inline void moves(const std::string& name, const std::vector<Port>& inputs,
                  const std::vector<Port>& outputs, const Add& add) {
  computes(name, inputs, outputs, add, true);
}

/// Weights for an LSTM of 5 inputs, 4 units, and a projection to 3 if it has one.
inline LstmInputParams cell_of(Trial& t, bool coupled, bool extras, bool integers = false) {
  const auto matrix = [&](unsigned rows, unsigned columns) {
    return &t.random({{rows, columns}, integers ? DataType::QSymmS8 : DataType::Float32, 0.008F});
  };
  const auto row = [&](DataType type, float scale) {
    return &t.random({{4}, integers ? type : DataType::Float32, scale});
  };
  const unsigned width = extras ? 3 : 4;
  LstmInputParams p;
  for (auto* each : {&p.m_InputToForgetWeights, &p.m_InputToCellWeights, &p.m_InputToOutputWeights})
    *each = matrix(4, 5);
  for (auto* each :
       {&p.m_RecurrentToForgetWeights, &p.m_RecurrentToCellWeights, &p.m_RecurrentToOutputWeights})
    *each = matrix(4, width);
  for (auto* each : {&p.m_ForgetGateBias, &p.m_CellBias, &p.m_OutputGateBias})
    *each = row(DataType::Signed32, 1e-5F);
  if (!coupled) {
    p.m_InputToInputWeights = matrix(4, 5);
    p.m_RecurrentToInputWeights = matrix(4, width);
    p.m_InputGateBias = row(DataType::Signed32, 1e-5F);
  }
  if (extras || integers) {
    for (auto* each :
         {&p.m_ForgetLayerNormWeights, &p.m_CellLayerNormWeights, &p.m_OutputLayerNormWeights})
      *each = row(DataType::QSymmS16, 0.01F);
    if (!coupled) p.m_InputLayerNormWeights = row(DataType::QSymmS16, 0.01F);
  }
  if (!extras) return p;
  for (auto* each : {&p.m_CellToForgetWeights, &p.m_CellToOutputWeights})
    *each = row(DataType::QSymmS16, 0.01F);
  if (!coupled) p.m_CellToInputWeights = row(DataType::QSymmS16, 0.01F);
  p.m_ProjectionWeights = matrix(3, 4);
  if (!integers) p.m_ProjectionBias = &t.random({{3}, DataType::Float32});
  return p;
}

}  // namespace harness
