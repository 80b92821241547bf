#include "base/parse.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace ulna {

std::string_view trim(std::string_view words, std::string_view unwanted) {
  words.remove_prefix(std::min(words.find_first_not_of(unwanted), words.size()));
  return words.substr(0, words.find_last_not_of(unwanted) + 1);
}

bool equals_in_any_case(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::equal(a, b, {}, lower, lower);
}

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> items;
  for (size_t start = 0; start < list.size();) {
    const size_t end = std::min(list.find(separator, start), list.size());
    const std::string_view item = trim(list.substr(start, end - start));
    if (!item.empty()) items.emplace_back(item);
    start = end + 1;
  }
  return items;
}

bool parse_flag(std::string_view option, const std::string& value) {
  const auto is = [&](const char* word) { return equals_in_any_case(value, word); };
  if (is("on") || is("true") || is("1")) return true;
  check_argument(is("off") || is("false") || is("0"),
                 "{} must be on or off, or true or false, not {}", option, quote(value));
  return false;
}

}  // namespace ulna
