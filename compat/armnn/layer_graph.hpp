#pragma once

#include <deque>
#include <memory>
#include <optional>

#include <armnn/INetwork.hpp>

#include <ulna/model.hpp>

#include "fields.hpp"

// A network that is built in code. It reaches Ulna as the `.armnn` file that it would be saved as.

namespace ulna::compat {

class Layer;
class LayerGraph;
class OutputSlot;

struct LayerForm {
  arm_nn::Kind kind;
  armnn::LayerType type;
  unsigned inputs;
  unsigned outputs;
  armnn::LayerBindingId binding = 0;
};

struct HeldTensor {
  /// Null for null.
  static std::shared_ptr<const HeldTensor> copy_of(const armnn::ConstTensor* tensor);

  armnn::TensorInfo info;
  std::vector<uint8_t> bytes;
};

struct LayerContent {
  LayerForm form;
  std::string name;
  std::shared_ptr<const armnn::BaseDescriptor> descriptor;
  /// Empty if it has no descriptor.
  Fields fields;
  std::vector<std::shared_ptr<const HeldTensor>> constants{};
};

class InputSlot final : public armnn::IInputSlot {
 public:
  InputSlot(Layer& owner, unsigned index) : owner_(owner), index_(index) {}

  armnn::IOutputSlot* GetConnection() const override;
  armnn::IConnectableLayer& GetOwningIConnectableLayer() const override;
  unsigned GetSlotIndex() const override { return index_; }
  void SetTensorInfo(const armnn::TensorInfo& info) override { view_ = info; }
  const armnn::TensorInfo& GetTensorInfo() const override;
  bool IsTensorInfoSet() const override;
  bool IsTensorInfoOverridden() const override { return view_.has_value(); }

 private:
  friend class OutputSlot;

  Layer& owner_;
  unsigned index_;
  OutputSlot* source_ = nullptr;
  std::optional<armnn::TensorInfo> view_;
};

class OutputSlot final : public armnn::IOutputSlot {
 public:
  OutputSlot(Layer& owner, unsigned index) : owner_(owner), index_(index) {}

  int Connect(armnn::IInputSlot& reader) override;
  void Disconnect(armnn::IInputSlot& reader) override;
  unsigned GetNumConnections() const override { return readers_.size(); }
  armnn::IInputSlot* GetConnection(unsigned index) const override;
  void SetTensorInfo(const armnn::TensorInfo& info) override;
  const armnn::TensorInfo& GetTensorInfo() const override { return info_; }
  bool IsTensorInfoSet() const override { return is_set_; }
  unsigned CalculateIndexOnOwner() const override { return index_; }
  armnn::LayerGuid GetOwningLayerGuid() const override;
  armnn::IConnectableLayer& GetOwningIConnectableLayer() const override;

 private:
  Layer& owner_;
  unsigned index_;
  std::vector<InputSlot*> readers_;
  armnn::TensorInfo info_;
  bool is_set_ = false;
};

class Layer final : public armnn::IConnectableLayer {
 public:
  Layer(LayerContent content, const LayerGraph& graph, uint32_t place);

  const LayerContent& content() const { return content_; }
  const LayerGraph& graph() const { return graph_; }
  uint32_t place() const { return place_; }

  const char* GetName() const override { return content_.name.c_str(); }
  armnn::LayerType GetType() const override { return content_.form.type; }
  armnn::LayerGuid GetGuid() const override { return guid_; }
  const armnn::BaseDescriptor& GetParameters() const override { return *content_.descriptor; }
  unsigned GetNumInputSlots() const override { return inputs_.size(); }
  unsigned GetNumOutputSlots() const override { return outputs_.size(); }
  armnn::IInputSlot& GetInputSlot(unsigned index) const override;
  armnn::IOutputSlot& GetOutputSlot(unsigned index) const override;
  std::vector<armnn::TensorShape> InferOutputShapes(
      const std::vector<armnn::TensorShape>& inputs) const override;
  void BackendSelectionHint(armnn::Optional<armnn::BackendId> /*backend*/) override {}

 private:
  LayerContent content_;
  const LayerGraph& graph_;
  uint32_t place_;
  armnn::LayerGuid guid_;
  mutable std::deque<InputSlot> inputs_;
  mutable std::deque<OutputSlot> outputs_;
};

class LayerGraph {
 public:
  LayerGraph() = default;
  LayerGraph(const LayerGraph&) = delete;
  LayerGraph& operator=(const LayerGraph&) = delete;

  Layer& add(LayerContent content) {
    return layers_.emplace_back(std::move(content), *this, layers_.size());
  }
  const std::deque<Layer>& layers() const { return layers_; }

  /// These throw `invalid_model` if a slot lacks its connection or its TensorInfo.
  flatbuffers::DetachedBuffer serialize() const;
  Model to_model() const;

 private:
  std::deque<Layer> layers_;
};

}  // namespace ulna::compat
