#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "os/model_file.hpp"
#include "program/program.hpp"

// Ulna's own format, `.ulna`.

namespace ulna::saved {

/// One core graph, and what a model adds to that.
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
/// Checks every byte of the file.
Program import_model(const std::shared_ptr<const ModelFile>& file, const LoadOptions& options);

/// A node for each of the graph's.
Program program_of(SavedModel model);

}  // namespace ulna::saved
