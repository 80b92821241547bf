#pragma once

#include <string>
#include <string_view>

namespace ulna {

/// UTF-8 text in upper or lower case, a letter at a time, whatever the process's locale. Throws if
/// it isn't UTF-8.
std::string with_case(std::string_view words, bool upper);

}  // namespace ulna
