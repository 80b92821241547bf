#pragma once

#include <concepts>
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

/// Rounds towards minus infinity, for `b > 0`.
template <std::signed_integral T>
constexpr T floor_div(T a, std::type_identity_t<T> b) {
  return a / b - (a % b < 0 ? 1 : 0);
}

}  // namespace ulna
