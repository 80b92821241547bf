#pragma once

#include <string>
#include <string_view>

#include <ulna/export.hpp>

namespace ulna {

/// Takes on, true or 1, and off, false or 0, in any case. Anything else throws, naming `option`.
ULNA_API bool parse_flag(std::string_view option, const std::string& value);

}  // namespace ulna
