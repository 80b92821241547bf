#pragma once

#include <filesystem>
#include <span>

#include <ulna/backend/buffer.hpp>
#include <ulna/backend/key.hpp>

// Files that spare a later process some work, such as a device's program binaries. None is needed,
// so one that is missing, damaged or can't be written is no error. Several processes may use a
// folder at once. An empty path keeps nothing.

namespace ulna {

/// `ulna` in `XDG_CACHE_HOME` or `~/.cache`, or empty if the user has neither.
ULNA_API std::filesystem::path user_cache_folder();

/// No bytes come back unless they are those that were written under this key.
ULNA_API Buffer read_cache(const std::filesystem::path& folder, const Key& key);
ULNA_API void write_cache(const std::filesystem::path& folder, const Key& key,
                          std::span<const std::byte> content);

}  // namespace ulna
