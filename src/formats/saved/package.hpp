#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ulna/model.hpp>

#include "os/input_file.hpp"
#include "os/model_file.hpp"

namespace ulna::saved {

/// A model's own files, in one. How a node is lowered depends on the ranks, extents and values that
/// a run brings, so nothing but those files keeps all that a model can do.
struct Package {
  /// Throws if another file has that name.
  void add(const std::string& name, const std::shared_ptr<const ModelFile>& file);

  /// Models, their external data, and the text files of a language model's folder.
  NamedFiles files{};
  /// The file that is the model, or else the folder's decoder.
  std::string main{};
  bool is_folder = false;
  std::string signature{};
  /// For that signature, if they aren't the file's own. Only their shapes count.
  std::vector<TensorSpec> inputs{};
  std::vector<TensorSpec> outputs{};
};

void write(const Package& package, const std::filesystem::path& path);

/// These two read only what they need. Unless `file` is a saved folder, they find nothing.
std::vector<std::string> names_in_folder(const InputFile& file);
std::optional<std::string> text_in_folder(const InputFile& file, std::string_view name);

}  // namespace ulna::saved
