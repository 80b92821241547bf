#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include <ulna/export.hpp>
#include <ulna/model.hpp>
#include <ulna/options.hpp>

namespace ulna {

/// Writes the model at fixed shapes: as a `.ulna` file, which every later release will load, or as
/// the `.tosa` file of `export_tosa`. `Options::shapes` and `exact` decide its content. The file
/// appears whole or not at all. Throws `unsupported` if it would need control flow or a custom
/// operator.
ULNA_API void save(const Model& model, const std::filesystem::path& path,
                   const Options& options = {});

/// The whole model as a TOSA 1.0 file, whose inputs and outputs have the model's order. Throws
/// `unsupported`, listing every node that has no TOSA form.
ULNA_API std::vector<std::byte> export_tosa(const Model& model, const Options& options = {});

}  // namespace ulna
