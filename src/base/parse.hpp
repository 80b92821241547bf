#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ulna/backend/flag.hpp>

// Reading the values of options, and the words of text files.

namespace ulna {

inline constexpr std::string_view blanks = " \t\v\f";

std::string_view trim(std::string_view words, std::string_view unwanted = blanks);

/// Whether they differ at most in the case of ASCII letters, whatever the locale.
bool equals_in_any_case(std::string_view a, std::string_view b);

/// The items of a list, without the blanks around them. Empty ones are left out.
std::vector<std::string> split(std::string_view list, char separator = ',');

/// Nothing unless all of `word` is one number that `Number` can hold.
template <class Number>
std::optional<Number> parse_number(std::string_view word) {
  Number number{};
  const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc() || stop != word.data() + word.size()) return std::nullopt;
  return number;
}

}  // namespace ulna
