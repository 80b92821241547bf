#pragma once

#include <ulna/backend/handle_factory.hpp>
#include <ulna/backend/memory.hpp>

#include "driver/device.hpp"

namespace ulna::opencl {

inline constexpr const char* factory_id = "opencl";

/// Its pointers are `DeviceBuffer`s.
std::shared_ptr<Allocator> make_allocator(const Device& device);

/// Adds the factory of dense device tensors, and pairs it with one that imports the host's memory
/// if the device shares that.
void add_factories(const Device& device, HandleFactoryRegistry& registry);

/// Where a tensor is.
struct Place {
  const DeviceBuffer* buffer = nullptr;
  size_t offset = 0;
  /// Whether the buffer is the host's memory, which sees writes only once it has been mapped.
  bool is_imported = false;
};

/// For a handle from either factory.
Place place_of(const TensorHandle& handle);

}  // namespace ulna::opencl
