#pragma once

#include <string>

#include <fmt/core.h>

#include <ulna/error.hpp>

namespace ulna::gpu {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// `fmt::format`, with no need for libfmt at run time.
template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_arguments(pattern, fmt::make_format_args(args...));
}

/// Declines a node unless `condition` holds. The reason should read well after the back end's id.
template <class... Args>
void check_supported(bool condition, fmt::format_string<const Args&...> why, const Args&... args) {
  if (!condition) throw Error(ErrorKind::unsupported, gpu::text<Args...>(why, args...));
}

/// For a queue that finds its `Argument::fault` set.
[[noreturn]] inline void fail_for_index() {
  throw Error(ErrorKind::invalid_argument,
              "a gather's index is out of range; the reference back end says which");
}

}  // namespace ulna::gpu
