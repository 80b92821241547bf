#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ulna/export.hpp>
#include <ulna/model.hpp>
#include <ulna/options.hpp>

namespace ulna {

class Generator;

/// Writes a `.ulna` file, which every later release will load, or the `.tosa` file of
/// `export_tosa`. The file appears whole or not at all. A `.ulna` file can do all that the model
/// can, except that the inputs in `Options::shapes` are fixed at those.
ULNA_API void save(const Model& model, const std::filesystem::path& path,
                   const Options& options = {});

/// Writes a language model's folder as one `.ulna` file, which a `Generator` takes in its place.
ULNA_API void save(const Generator& generator, const std::filesystem::path& path);
/// Whether `path` is such a file.
ULNA_API bool is_saved_language_model(const std::filesystem::path& path);
/// One of the folder's other files, such as "tokenizer.json". Nothing if it had none of that name.
ULNA_API std::optional<std::string> saved_text(const std::filesystem::path& path,
                                               const std::string& name);

/// The whole model as a TOSA 1.0 file, whose inputs and outputs have the model's order. Throws
/// `unsupported`, listing every node that has no TOSA form.
ULNA_API std::vector<std::byte> export_tosa(const Model& model, const Options& options = {});

}  // namespace ulna
