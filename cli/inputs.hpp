#pragma once

// From the command's arguments to a session and the tensors to feed it.

#include <optional>
#include <string>
#include <vector>

#include <ulna/error.hpp>
#include <ulna/session.hpp>

#include "base/function_ref.hpp"
#include "commands.hpp"
#include "files/destinations.hpp"
#include "ports.hpp"

namespace ulna::cli {

struct Input {
  std::string name;
  Tensor tensor;
  /// Empty for random values.
  std::string file;
  /// What was done to an image or a recording.
  std::string preprocessing;
  bool is_sound = false;
};

enum class MissingInputs { ask, randomise };

/// The library passes over a plug-in that can't be loaded in silence.
void warn_of_broken_plugins(const Options& options);

/// Gives that warning too.
Model load_model(const ModelArguments& arguments, bool allow_unsupported = false);

/// The `tosa` back end writes these itself, as it plans, and can't know what else the command
/// reads.
void claim_dumps(const Options& options, Destinations& destinations);

/// For a command that reads the model, its inputs, its plug-ins, and `other_files`.
Destinations destinations_of(const Model& model, const ModelArguments& arguments,
                             const std::vector<std::optional<std::string>>& other_files = {});

/// The options, with every shape under its input's own name.
Options resolved_options(const Model& model, const ModelArguments& arguments);

/// Each input of the model, in order.
std::vector<Input> read_inputs(const Model& model, const ModelArguments& arguments,
                               MissingInputs missing);

/// A session that is planned for the shapes of `inputs`.
Session make_session(const Model& model, const ModelArguments& arguments,
                     const std::vector<Input>& inputs);

/// If `error` may only mean that the model can't take the extents that were guessed for it, the
/// same message with the remedy.
std::optional<std::string> ask_for_shapes(const Model& model, const ModelArguments& arguments,
                                          const Error& error);

/// Calls `work`, and adds that remedy to any error that it suits.
void with_shape_advice(const Model& model, const ModelArguments& arguments,
                       FunctionRef<void()> work);

std::vector<Tensor> tensors_of(const std::vector<Input>& inputs);

}  // namespace ulna::cli
