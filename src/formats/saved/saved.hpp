#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <variant>

#include "formats/saved/package.hpp"
#include "os/model_file.hpp"
#include "program/program.hpp"

// Ulna's own format, `.ulna`.

namespace ulna::saved {

/// One core graph, and what a model adds to that. It is the form of models that had no file.
struct SavedModel {
  /// Its last inputs are the variables, and its last outputs are their next values.
  Graph graph{};
  /// Only their names and aliases count.
  std::vector<TensorSpec> inputs{};
  std::vector<TensorSpec> outputs{};
  /// Each variable's first value.
  std::vector<Constant> state{};
  Metadata metadata{};
  bool serves_exact = true;
};

/// Throws `unsupported`, listing the nodes that are custom operators.
void write(const Context& context, const SavedModel& model, const std::filesystem::path& path);

bool recognises(std::span<const std::byte> bytes);

struct Contents {
  std::string format;
  std::variant<SavedModel, Package> model;
};

/// Checks every byte of the file.
Contents read(const std::shared_ptr<const ModelFile>& file);

/// A node for each of the graph's.
Program program_of(SavedModel model);

}  // namespace ulna::saved
