#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include <ulna/export.hpp>
#include <ulna/tensor.hpp>

namespace ulna {

/// A 128-bit name for some data, made from its content or from how it is derived.
struct ULNA_API Key {
  uint64_t low = 0;
  uint64_t high = 0;

  /// A key that no other call returns.
  static Key unique();

  /// A new key that depends on this one and on each of `parts`, in order.
  template <class... Parts>
  Key with(const Parts&... parts) const {
    Key key = *this;
    (key.absorb(parts), ...);
    return key;
  }

  bool operator==(const Key&) const = default;

  struct Hash {
    size_t operator()(const Key& key) const noexcept { return key.low; }
  };

 private:
  void absorb(std::span<const std::byte> bytes);
  void absorb(std::string_view words) { absorb(std::as_bytes(std::span(words))); }
  void absorb(const Key& key) { absorb(std::as_bytes(std::span(&key, 1))); }
  void absorb(const Shape& shape) { absorb(std::as_bytes(std::span(shape.begin(), shape.end()))); }
  void absorb(const Quantization& quantization);
  void absorb(const TensorInfo& info);
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  void absorb(const T& value) {
    absorb(std::as_bytes(std::span(&value, 1)));
  }
};

}  // namespace ulna
