#pragma once

#include <cstddef>

#include <armnn/Types.hpp>

// NOLINTBEGIN(readability-identifier-naming, performance-*): Arm NN sets these signatures.
namespace armnn {

/// Supplies the memory for the tensors inside a network.
class ICustomAllocator {
 public:
  virtual ~ICustomAllocator() = default;

  virtual void* allocate(size_t size, size_t alignment) = 0;
  virtual void free(void* memory) = 0;
  /// It must be `Malloc`.
  virtual MemorySource GetMemorySourceType() = 0;
  /// Never called, because Ulna finds its own way within a buffer.
  virtual void* GetMemoryRegionAtOffset(void* buffer, size_t offset, size_t /*alignment*/ = 0) {
    return static_cast<char*>(buffer) + offset;
  }
};

}  // namespace armnn
// NOLINTEND(readability-identifier-naming, performance-*)
