#include <bit>
#include <cstdio>

#include <armnn/BackendHelper.hpp>
#include <armnn/BackendRegistry.hpp>

#include "base/fail.hpp"
#include "network.hpp"

namespace armnn {

BackendRegistry::BackendRegistry() : ids_(ulna::compat::DeviceSpec().GetSupportedBackends()) {}

std::string BackendRegistry::GetBackendIdsAsString() const {
  std::vector<std::string> names(ids_.begin(), ids_.end());
  std::ranges::sort(names);
  return ulna::join(names);
}

BackendRegistry& BackendRegistryInstance() {
  static BackendRegistry registry;
  return registry;
}

bool LayerSupportHandle::IsBackendRegistered() const {
  return BackendRegistryInstance().IsBackendRegistered(backend_);
}

LayerSupportHandle::ZeroOperands::ZeroOperands(const LstmInputParamsInfo& infos) {
  // Both structs are nothing but the same list of pointers.
  constexpr size_t count = sizeof infos / sizeof(const void*);
  std::array<const ConstTensor*, count> operands{};
  std::ranges::transform(
      std::bit_cast<std::array<const TensorInfo*, count>>(infos), operands.begin(),
      [&](const TensorInfo* info) {
        return info == nullptr
                   ? nullptr
                   : &tensors_.emplace_back(static_cast<ConstTensor>(memory_.emplace_back(*info)));
      });
  static_cast<LstmInputParams&>(*this) = std::bit_cast<LstmInputParams>(operands);
}

bool LayerSupportHandle::Ask(const std::function<IConnectableLayer*(INetwork&)>& add,
                             const Infos& inputs, const Infos& outputs, Reason why,
                             size_t room) const try {
  ulna::compat::Network network;
  const IConnectableLayer& layer = *add(network);
  for (unsigned i = 0; i < layer.GetNumInputSlots() && i < inputs.size() && inputs[i] != nullptr;
       ++i) {
    IOutputSlot& source = network.AddInputLayer(static_cast<int>(i))->GetOutputSlot(0);
    source.SetTensorInfo(*inputs[i]);
    source.Connect(layer.GetInputSlot(i));
  }
  for (unsigned i = 0; i < outputs.size(); ++i) {
    layer.GetOutputSlot(i).SetTensorInfo(*outputs[i]);
    layer.GetOutputSlot(i).Connect(network.AddOutputLayer(static_cast<int>(i))->GetInputSlot(0));
  }
  return Optimize(network, {backend_}, ulna::compat::DeviceSpec()) != nullptr;
} catch (const Exception& refusal) {
  if (why.words) why.words.value() = refusal.what();
  if (why.characters != nullptr) std::snprintf(why.characters, room, "%s", refusal.what());
  return false;
}

}  // namespace armnn
