#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ulna/model.hpp>

#include "base/ports.hpp"

namespace ulna::cli {

/// Its name, and then its `declared_type`.
std::string describe(const TensorSpec& spec);

/// A model's inputs or its outputs, as arguments name them.
struct Ports {
  static Ports inputs(const Model& model) { return {model.inputs(), "input"}; }
  static Ports outputs(const Model& model) { return {model.outputs(), "output"}; }

  std::string describe_all() const;
  /// By name or alias.
  std::optional<size_t> find(const std::string& name) const;
  [[noreturn]] void fail_unknown(const std::string& name) const;
  /// Each argument is `FILE` or `NAME=FILE`. Files without a name go, in order, to the ports that
  /// weren't named.
  std::vector<std::optional<std::string>> assign(const std::vector<std::string>& arguments) const;

  std::span<const TensorSpec> specs;
  std::string_view role;
};

}  // namespace ulna::cli
