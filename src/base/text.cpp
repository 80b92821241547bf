// fmt's implementation is compiled here alone, so that the library needs no libfmt to run.
#define FMT_HEADER_ONLY
#include "base/text.hpp"

#include <fmt/format.h>

namespace ulna {

std::string detail::format_text(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string quote(std::string_view words) {
  return fmt::format("{:?}", words);
}

std::string counted(uint64_t count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string bytes_text(uint64_t bytes) {
  constexpr size_t kibibyte = 1024;
  constexpr size_t mebibyte = kibibyte * kibibyte;
  if (bytes < kibibyte) return counted(bytes, "byte");
  const auto size = static_cast<double>(bytes);
  return bytes < mebibyte ? text("{:.1f} KiB", size / kibibyte)
                          : text("{:.1f} MiB", size / mebibyte);
}

}  // namespace ulna
