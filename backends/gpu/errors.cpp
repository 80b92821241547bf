// fmt's implementation is slow to compile, so only this file sees it.
#define FMT_HEADER_ONLY
#include "gpu/errors.hpp"

#include <fmt/format.h>

std::string ulna::gpu::format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}
