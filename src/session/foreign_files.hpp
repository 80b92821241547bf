#pragma once

// Files and folders that people mistake for a model that Ulna reads.

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/input_file.hpp"

namespace ulna {

/// If `bytes` are such a file, says which kind and what to do about it. Otherwise empty.
std::string_view diagnose_foreign_file(std::span<const std::byte> bytes);
/// Throws `invalid_model` with that diagnosis, if there is one.
void refuse_foreign_file(const InputFile& file);

/// The same for a folder that has a language model only in a format that Ulna doesn't read.
std::string diagnose_foreign_folder(const std::filesystem::path& folder);
/// If `path` is a language model's folder, where a file is wanted, throws and says what to do.
void refuse_language_folder(const std::filesystem::path& path);

/// In order of name. None if the folder can't be listed.
std::vector<std::filesystem::path> files_ending_in(const std::filesystem::path& folder,
                                                   std::string_view extension);

}  // namespace ulna
