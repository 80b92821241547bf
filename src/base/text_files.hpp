#pragma once

// Text that people type or spreadsheets save: UTF-8, or UTF-16 with a byte-order mark, and with
// any kind of line end.

#include <string>
#include <string_view>

namespace ulna {

/// Converts UTF-16 and drops a byte-order mark. Any other bytes pass as they are.
std::string to_utf8(std::string_view content);

bool is_utf8(std::string_view content);

/// Removes the first line of `rest`, and returns it without its end.
std::string_view take_line(std::string_view& rest);

}  // namespace ulna
