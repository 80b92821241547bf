#pragma once

#include <array>
#include <string_view>
#include <type_traits>
#include <utility>

// The names of enumerators, as the compiler spells them, so that no table has to follow an enum.

namespace ulna {
namespace detail {

/// The signature ends in "= Enum::name]", or in "= (Enum)7]" for a value with no name.
template <auto Value>
constexpr auto enumerator_name() {
  const std::string_view signature = __PRETTY_FUNCTION__;
  const size_t before = signature.find_last_of(":)");
  if (signature[before] == ')') return std::string_view();
  return signature.substr(before + 1, signature.size() - before - 2);
}

template <class Enum, size_t... Known>
constexpr auto enumerator_names() {
  if constexpr (enumerator_name<static_cast<Enum>(sizeof...(Known))>().empty()) {
    return std::array{enumerator_name<static_cast<Enum>(Known)>()...};
  } else {
    return enumerator_names<Enum, Known..., sizeof...(Known)>();
  }
}

}  // namespace detail

/// For a scoped enum whose values count from 0.
template <class Enum>
[[gnu::visibility("hidden")]] inline constexpr auto enumerator_names =
    detail::enumerator_names<Enum>();

template <class Enum>
  requires std::is_enum_v<Enum>
std::string_view name_of(Enum value) {
  return enumerator_names<Enum>[static_cast<size_t>(value)];
}

}  // namespace ulna
