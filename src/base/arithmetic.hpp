#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include <ulna/backend/addressing.hpp>

namespace ulna {

/// Throws `invalid_model`: only a damaged or hostile file describes sizes this large.
[[noreturn]] void fail_overflow();

template <std::integral T>
T checked_add(T a, std::type_identity_t<T> b) {
  T sum{};
  if (__builtin_add_overflow(a, b, &sum)) fail_overflow();
  return sum;
}

template <std::integral T>
T checked_sub(T a, std::type_identity_t<T> b) {
  T difference{};
  if (__builtin_sub_overflow(a, b, &difference)) fail_overflow();
  return difference;
}

template <std::integral T>
T checked_mul(T a, std::type_identity_t<T> b) {
  T product{};
  if (__builtin_mul_overflow(a, b, &product)) fail_overflow();
  return product;
}

// Bytes are counted in 64 bits everywhere. A count becomes a `size_t` through `to_size`, or once a
// `Context` has found room for it.

inline constexpr bool has_32_bit_addresses = sizeof(size_t) == 4;

/// Whether one object can be this large. With 64 bits, other limits come first.
constexpr bool is_addressable(uint64_t bytes) {
  return !has_32_bit_addresses || bytes <= PTRDIFF_MAX;
}

/// Throws `out_of_memory`, and says that `subject` needs a 64-bit system.
[[noreturn]] void fail_unaddressable(std::string_view subject, double bytes);

inline void check_addressable(uint64_t bytes) {
  if (!is_addressable(bytes)) fail_unaddressable("this", static_cast<double>(bytes));
}

inline size_t to_size(uint64_t bytes) {
  check_addressable(bytes);
  return static_cast<size_t>(bytes);
}

/// Rounds towards minus infinity, for `b > 0`.
template <std::signed_integral T>
constexpr T floor_div(T a, std::type_identity_t<T> b) {
  return a / b - (a % b < 0 ? 1 : 0);
}

}  // namespace ulna
