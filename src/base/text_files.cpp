#include "base/text_files.hpp"

#include <algorithm>
#include <climits>
#include <locale>

#include "base/fail.hpp"

namespace ulna {
namespace {

const auto& utf16_codec() {
  return std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic());
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units(bytes.size() / 2, 0);
  for (size_t i = 0; i < units.size(); ++i) {
    const auto byte = [&](bool second) { return static_cast<uint8_t>(bytes[2 * i + second]); };
    units[i] = static_cast<char16_t>(byte(!big_endian) << 8 | byte(big_endian));
  }
  // No unit takes more than three bytes.
  std::u8string converted(3 * units.size(), 0);
  std::mbstate_t state{};
  const char16_t* const end = units.data() + units.size();
  const char16_t* read = nullptr;
  char8_t* written = nullptr;
  utf16_codec().out(state, units.data(), end, read, converted.data(),
                    converted.data() + converted.size(), written);
  check_argument(read == end && bytes.size() % 2 == 0,
                 "the file isn't valid UTF-16; save it as UTF-8");
  return {converted.data(), written};
}

}  // namespace

std::string to_utf8(std::string_view content) {
  const bool big_endian = content.starts_with("\xFE\xFF");
  if (big_endian || content.starts_with("\xFF\xFE"))
    return from_utf16(content.substr(2), big_endian);
  return std::string(content.substr(content.starts_with("\xEF\xBB\xBF") ? 3 : 0));
}

bool is_utf8(std::string_view content) {
  const std::u8string bytes(content.begin(), content.end());
  // GCC's library accepts these halves of UTF-16's pairs.
  const auto is_surrogate = [](char8_t first, char8_t second) {
    return first == 0xED && second >= 0xA0;
  };
  std::mbstate_t state{};
  return utf16_codec().length(state, bytes.data(), bytes.data() + bytes.size(), INT_MAX) ==
             std::ssize(bytes) &&
         std::ranges::adjacent_find(bytes, is_surrogate) == bytes.end();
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
