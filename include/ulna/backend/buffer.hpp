#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace ulna {

/// A cache line, and the widest vector.
inline constexpr size_t buffer_alignment = 64;

/// Read-only bytes, with a share in whatever keeps them alive.
struct Buffer {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;

  /// The bytes must be aligned for `T`.
  template <class T>
  const T* as() const {
    return reinterpret_cast<const T*>(bytes.data());
  }
};

}  // namespace ulna
