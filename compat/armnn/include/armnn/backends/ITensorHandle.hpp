#pragma once

#include <functional>

#include <armnn/Tensor.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

/// A tensor as a debug callback sees it, until it returns.
class ITensorHandle {
 public:
  virtual const void* Map(bool blocking = true) const = 0;
  virtual void Unmap() const = 0;
  virtual TensorShape GetShape() const = 0;
  /// In bytes.
  virtual TensorShape GetStrides() const = 0;
  virtual void CopyOutTo(void* memory) const = 0;

  void* Map(bool blocking = true) {
    return const_cast<void*>(static_cast<const ITensorHandle*>(this)->Map(blocking));
  }

 protected:
  ~ITensorHandle() = default;
};

using DebugCallbackFunction =
    std::function<void(LayerGuid layer, unsigned slot, ITensorHandle* tensor)>;

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
