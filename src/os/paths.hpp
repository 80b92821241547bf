#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

namespace ulna {

/// Where `path` will lead once its folders have been made. Unlike `weakly_canonical`, this follows
/// a link to what isn't there yet, and one that comes after `new/..`. It stops at the name of an
/// open descriptor, and throws `io` for a loop.
std::filesystem::path follow_links(const std::filesystem::path& path);

/// The descriptor of this process that `path` stands for, as /dev/fd/1 does.
std::optional<int> descriptor_named(const std::filesystem::path& path);
std::filesystem::path name_of_descriptor(int descriptor);

/// What every name of one file has in common, be it a pipe or a device. Empty if there is no file.
std::string file_identity(const std::filesystem::path& path);
std::string standard_output_identity();

/// Why this process may not write to a file or into a folder, if it may not.
std::error_code write_denial(const std::filesystem::path& path);

[[noreturn]] void fail_to_write(const std::filesystem::path& path, const std::string& reason);

}  // namespace ulna
