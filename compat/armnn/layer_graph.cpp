#include "layer_graph.hpp"

#include <atomic>

#include "base/fail.hpp"
#include "network.hpp"

namespace ulna::compat {
namespace {

using armnn::InvalidArgumentException;

template <class Slots>
auto& slot_at(Slots& slots, unsigned index, const Layer& layer, std::string_view role) {
  if (index >= slots.size()) {
    throw InvalidArgumentException(text("layer {} has {}, so there is no number {}",
                                        quote(layer.GetName()), counted(slots.size(), role),
                                        index));
  }
  return slots[index];
}

armnn::LayerGuid new_guid() {
  static std::atomic<armnn::LayerGuid> count;
  return count++;
}

}  // namespace

std::shared_ptr<const HeldTensor> HeldTensor::copy_of(const armnn::ConstTensor* tensor) {
  if (tensor == nullptr) return nullptr;
  const auto* const bytes = static_cast<const uint8_t*>(tensor->GetMemoryArea());
  if (bytes == nullptr) throw InvalidArgumentException("a constant's memory is null");
  return std::make_shared<HeldTensor>(
      HeldTensor{tensor->GetInfo(), {bytes, bytes + tensor->GetNumBytes()}});
}

armnn::IOutputSlot* InputSlot::GetConnection() const {
  return source_;
}

armnn::IConnectableLayer& InputSlot::GetOwningIConnectableLayer() const {
  return owner_;
}

const armnn::TensorInfo& InputSlot::GetTensorInfo() const {
  if (view_) return *view_;
  if (source_ == nullptr) throw InvalidArgumentException("the slot is not connected");
  return source_->GetTensorInfo();
}

bool InputSlot::IsTensorInfoSet() const {
  return view_ || (source_ != nullptr && source_->IsTensorInfoSet());
}

int OutputSlot::Connect(armnn::IInputSlot& reader) {
  auto& slot = static_cast<InputSlot&>(reader);
  if (slot.source_ != nullptr || &slot.owner_.graph() != &owner_.graph()) {
    throw InvalidArgumentException(
        text("input {} of layer {} is already connected, or is in "
             "another network",
             slot.index_, quote(slot.owner_.GetName())));
  }
  readers_.push_back(&slot);
  slot.source_ = this;
  return static_cast<int>(readers_.size()) - 1;
}

void OutputSlot::Disconnect(armnn::IInputSlot& reader) {
  auto& slot = static_cast<InputSlot&>(reader);
  if (std::erase(readers_, &slot) > 0) slot.source_ = nullptr;
}

armnn::IInputSlot* OutputSlot::GetConnection(unsigned index) const {
  return slot_at(readers_, index, owner_, "connection");
}

void OutputSlot::SetTensorInfo(const armnn::TensorInfo& info) {
  info_ = info;
  is_set_ = true;
}

armnn::LayerGuid OutputSlot::GetOwningLayerGuid() const {
  return owner_.GetGuid();
}

armnn::IConnectableLayer& OutputSlot::GetOwningIConnectableLayer() const {
  return owner_;
}

Layer::Layer(LayerContent content, const LayerGraph& graph, uint32_t place)
    : content_(std::move(content)), graph_(graph), place_(place), guid_(new_guid()) {
  for (unsigned i = 0; i < content_.form.inputs; ++i) inputs_.emplace_back(*this, i);
  for (unsigned i = 0; i < content_.form.outputs; ++i) outputs_.emplace_back(*this, i);
}

armnn::IInputSlot& Layer::GetInputSlot(unsigned index) const {
  return slot_at(inputs_, index, *this, "input");
}

armnn::IOutputSlot& Layer::GetOutputSlot(unsigned index) const {
  return slot_at(outputs_, index, *this, "output");
}

/// By tracing a network of this layer alone.
std::vector<armnn::TensorShape> Layer::InferOutputShapes(
    const std::vector<armnn::TensorShape>& inputs) const {
  using arm_nn::Kind;
  using armnn::DataType;
  if (GetType() == armnn::LayerType::Input || GetType() == armnn::LayerType::Output) return inputs;
  Network network;
  const Layer& copy = network.layers().add(content_);
  const Kind kind = content_.form.kind;
  const bool takes_indices =
      kind == Kind::gather || kind == Kind::gather_nd || kind == Kind::scatter_nd;
  for (unsigned i = 0; i < inputs_.size(); ++i) {
    armnn::TensorInfo info({}, takes_indices && i == 1 ? DataType::Signed32 : DataType::Float32);
    if (inputs_[i].IsTensorInfoSet()) info = inputs_[i].GetTensorInfo();
    info.SetShape(slot_at(inputs, i, *this, "given shape"));
    armnn::IOutputSlot& source = network.AddInputLayer(static_cast<int>(i))->GetOutputSlot(0);
    source.SetTensorInfo(info);
    source.Connect(copy.GetInputSlot(i));
  }
  for (unsigned i = 0; i < outputs_.size(); ++i) {
    copy.GetOutputSlot(i).SetTensorInfo({{}, DataType::Float32});
    copy.GetOutputSlot(i).Connect(network.AddOutputLayer(static_cast<int>(i))->GetInputSlot(0));
  }
  std::vector<armnn::TensorShape> shapes;
  const BoundModel bound =
      translated<armnn::LayerValidationException>([&] { return network.bind(); });
  shapes.reserve(bound.outputs.size());
  for (const BindingPoint& output : bound.outputs) shapes.push_back(output.armnn_info().GetShape());
  return shapes;
}

}  // namespace ulna::compat
