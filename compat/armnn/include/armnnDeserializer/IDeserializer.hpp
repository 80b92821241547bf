#pragma once

#include <istream>
#include <iterator>

#include <armnn/INetwork.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnnDeserializer {

struct BindingPointInfo {
  armnn::LayerBindingId m_BindingId;
  armnn::TensorInfo m_TensorInfo;
};

class IDeserializer;
using IDeserializerPtr = std::unique_ptr<IDeserializer, void (*)(IDeserializer*)>;

/// Its questions are about the latest network.
class ULNA_ARMNN_API IDeserializer {
 public:
  static IDeserializer* CreateRaw() { return new IDeserializer; }
  static IDeserializerPtr Create() { return {CreateRaw(), Destroy}; }
  static void Destroy(IDeserializer* deserializer) { delete deserializer; }

  armnn::INetworkPtr CreateNetworkFromBinary(const std::vector<uint8_t>& content);
  armnn::INetworkPtr CreateNetworkFromBinary(std::istream& in) {
    return CreateNetworkFromBinary(std::vector<uint8_t>(std::istreambuf_iterator<char>(in), {}));
  }

  /// By the layer's name. As in Arm NN, the number has no effect.
  BindingPointInfo GetNetworkInputBindingInfo(unsigned layer, const std::string& name) const;
  BindingPointInfo GetNetworkOutputBindingInfo(unsigned layer, const std::string& name) const;

 private:
  armnn::INetworkPtr latest_{nullptr, armnn::INetwork::Destroy};
};

}  // namespace armnnDeserializer
// NOLINTEND(readability-identifier-naming, performance-*)
