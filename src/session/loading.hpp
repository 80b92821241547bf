#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <ulna/model.hpp>

#include "formats/saved/saved.hpp"

namespace ulna {

/// A `.ulna` file that holds a model's own files.
struct OpenPackage {
  /// Nothing unless `path` is a saved language model's folder.
  static std::optional<OpenPackage> of_folder(const std::filesystem::path& path,
                                              const LoadOptions& options);

  Model load(const std::string& member, const LoadOptions& options) const;

  /// What messages call it.
  std::string name;
  std::string format;
  std::shared_ptr<const ModelFile> file;
  saved::Package package;
};

/// Adds the files of a model that was loaded from some.
void add_to_package(saved::Package& package, const std::string& name, const Model& model);

}  // namespace ulna
