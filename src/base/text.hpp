#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include <fmt/core.h>

namespace ulna {
namespace detail {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments);

template <class T>
concept HasToString = requires(const T& value) { to_string(value); };

template <class T>
using Printable = std::conditional_t<HasToString<T>, std::string, const T&>;

template <class T>
Printable<T> printable(const T& value) {
  if constexpr (HasToString<T>) {
    return to_string(value);
  } else {
    return value;  // NOLINT(bugprone-return-const-ref-from-parameter): used within the call.
  }
}

}  // namespace detail

/// A format string that is checked at compile time against `Args`.
template <class... Args>
using Pattern = fmt::format_string<detail::Printable<Args>...>;

/// `fmt::format`, also for anything that has a `to_string`: shapes, types, tensor descriptions.
template <class... Args>
std::string text(Pattern<Args...> pattern, const Args&... args) {
  return detail::format_text(pattern, fmt::make_format_args(detail::printable(args)...));
}

/// A user's text in double quotes, with quotes and control characters escaped.
std::string quote(std::string_view words);

/// Such as "1 step" or "3 steps".
std::string counted(uint64_t count, std::string_view noun);
/// Such as "12.3 MiB".
std::string bytes_text(uint64_t bytes);

/// The items of a range, with `separator` between them.
template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string joined;
  std::string_view before;
  for (const auto& item : items) {
    joined += text("{}{}", before, item);
    before = separator;
  }
  return joined;
}

}  // namespace ulna
