#include "base/text_files.hpp"

#include <algorithm>
#include <optional>

#include <iconv.h>

#include "base/fail.hpp"

namespace ulna {
namespace {

/// As UTF-8, or nothing if `content` isn't valid in `encoding`.
std::optional<std::string> decoded(std::string content, const char* encoding) {
  std::string converted(content.size() * 2, '\0');
  char* from = content.data();
  char* to = converted.data();
  size_t unread = content.size();
  size_t room = converted.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) return std::nullopt;
  converted.resize(converted.size() - room);
  return converted;
}

}  // namespace

std::string to_utf8(std::string_view content) {
  if (!content.starts_with("\xFF\xFE") && !content.starts_with("\xFE\xFF")) {
    return std::string(content.substr(content.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  }
  std::optional<std::string> converted = decoded(std::string(content), "UTF-16");
  check_argument(converted.has_value(), "the file isn't valid UTF-16; save it as UTF-8");
  return std::move(*converted);
}

bool is_utf8(std::string_view content) {
  return decoded(std::string(content), "UTF-8").has_value();
}

std::string_view take_line(std::string_view& rest) {
  const auto end = std::ranges::find_if(rest, [](char c) { return c == '\r' || c == '\n'; });
  const std::string_view line(rest.begin(), end);
  rest.remove_prefix(line.size());
  // Python's csv module ends lines in the first way, in a file that Windows opened as text.
  for (const std::string_view ending : {"\r\r\n", "\r\n", "\r", "\n"}) {
    if (!rest.starts_with(ending)) continue;
    rest.remove_prefix(ending.size());
    break;
  }
  return line;
}

}  // namespace ulna
