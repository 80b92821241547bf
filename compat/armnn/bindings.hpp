#pragma once

#include <mutex>

#include "network.hpp"

namespace ulna::compat {

/// The inputs or the outputs of a network, with the buffers that have been imported for them.
class Bindings {
 public:
  enum class Role : uint8_t { input, output };

  /// `source` is what a buffer is, unless its import says otherwise.
  Bindings(std::vector<BindingPoint> ports, Role role, armnn::MemorySource source)
      : ports_(std::move(ports)), role_(role), source_(source) {}

  const BindingPoint& port(armnn::LayerBindingId binding) const {
    return ports_[place_of(binding)];
  }
  unsigned import(armnn::LayerBindingId binding, const armnn::ConstTensor& tensor,
                  armnn::MemorySource source);
  void clear(unsigned imported);

  /// A tensor for each port. The processor has any dma-buf to itself for as long as they live.
  std::vector<Tensor> bind(const armnn::InputTensors& given,
                           const std::vector<unsigned>& imported) const;

 private:
  struct Mapping;
  struct Memory {
    size_t place;
    std::byte* data;
    /// Set for a dma-buf.
    std::shared_ptr<Mapping> mapping{};
  };

  std::string_view role() const { return role_ == Role::input ? "input" : "output"; }
  size_t place_of(armnn::LayerBindingId binding) const;
  Memory open(armnn::LayerBindingId binding, const armnn::ConstTensor& tensor,
              armnn::MemorySource source) const;

  std::vector<BindingPoint> ports_;
  Role role_;
  armnn::MemorySource source_;
  mutable std::mutex mutex_;
  std::map<unsigned, Memory> imported_;
  unsigned next_id_ = 0;
};

}  // namespace ulna::compat
