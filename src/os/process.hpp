#pragma once

#include <cstddef>
#include <string_view>

namespace ulna {

/// Empty if it isn't set, or if the process has more privileges than the user who set it.
std::string_view environment_variable(const char* name);

/// The most memory that the process has had resident, or 0 if the system doesn't say.
size_t peak_memory_bytes();

/// Whether the process started with the calling thread.
bool is_main_thread();

bool is_standard_error_a_terminal();

}  // namespace ulna
