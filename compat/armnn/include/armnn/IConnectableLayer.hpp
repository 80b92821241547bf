#pragma once

#include <armnn/Descriptors.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

class IConnectableLayer;
class IOutputSlot;

class IInputSlot {
 public:
  virtual IOutputSlot* GetConnection() const = 0;
  virtual IConnectableLayer& GetOwningIConnectableLayer() const = 0;
  virtual unsigned GetSlotIndex() const = 0;
  /// What this reader takes the tensor for, in place of what its source says.
  virtual void SetTensorInfo(const TensorInfo& info) = 0;
  virtual const TensorInfo& GetTensorInfo() const = 0;
  virtual bool IsTensorInfoSet() const = 0;
  virtual bool IsTensorInfoOverridden() const = 0;

 protected:
  ~IInputSlot() = default;
};

class IOutputSlot {
 public:
  /// Gives the connection's index. Throws if `reader` already has one, or is of another network.
  virtual int Connect(IInputSlot& reader) = 0;
  virtual void Disconnect(IInputSlot& reader) = 0;
  virtual unsigned GetNumConnections() const = 0;
  virtual IInputSlot* GetConnection(unsigned index) const = 0;

  /// The shape may be left to be inferred.
  virtual void SetTensorInfo(const TensorInfo& info) = 0;
  virtual const TensorInfo& GetTensorInfo() const = 0;
  virtual bool IsTensorInfoSet() const = 0;

  virtual unsigned CalculateIndexOnOwner() const = 0;
  virtual LayerGuid GetOwningLayerGuid() const = 0;
  virtual IConnectableLayer& GetOwningIConnectableLayer() const = 0;

 protected:
  ~IOutputSlot() = default;
};

/// It lives as long as its network.
class IConnectableLayer {
 public:
  virtual const char* GetName() const = 0;
  virtual LayerType GetType() const = 0;
  virtual LayerGuid GetGuid() const = 0;
  virtual const BaseDescriptor& GetParameters() const = 0;

  virtual unsigned GetNumInputSlots() const = 0;
  virtual unsigned GetNumOutputSlots() const = 0;
  virtual IInputSlot& GetInputSlot(unsigned index) const = 0;
  virtual IOutputSlot& GetOutputSlot(unsigned index) const = 0;
  virtual std::vector<TensorShape> InferOutputShapes(
      const std::vector<TensorShape>& inputs) const = 0;

  /// Has no effect, because the list of back ends alone decides.
  virtual void BackendSelectionHint(Optional<BackendId> backend) = 0;

 protected:
  ~IConnectableLayer() = default;
};

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
