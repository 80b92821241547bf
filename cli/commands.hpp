#pragma once

// Each command takes its parsed arguments, prints its result, and throws `Error` to refuse.

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <ulna/compare.hpp>
#include <ulna/model.hpp>
#include <ulna/options.hpp>

#include "files/preprocessing.hpp"

namespace ulna::cli {

/// The command was called wrongly, as opposed to being given a file that it must refuse.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// How much of a generation to look at.
struct LanguageArguments {
  std::optional<int> prompt_tokens;
  std::optional<int> tokens;
  std::optional<std::string> phase;
};

/// What every command that takes a model is given.
struct ModelArguments {
  std::string path;
  LoadOptions load;
  /// A shape with an empty name is for the model's only input.
  Options options;
  /// Each is `FILE` or `NAME=FILE`.
  std::vector<std::string> inputs;
  ImageOptions image;
  /// What recordings are resampled to. By default, what the model's file says.
  std::optional<int> sample_rate;
  LanguageArguments language;
  bool json = false;
};

struct RunArguments {
  std::optional<std::string> labels;
  std::optional<int> top;
  std::optional<std::string> output_folder;
  /// To give in place of the outputs.
  std::vector<std::string> tensors;
};

struct InspectArguments {
  bool dot = false;
  /// However many there are.
  bool all_steps = false;
};

struct ProfileArguments {
  std::optional<std::string> trace;
  std::optional<std::string> html;
  bool by_step = false;
  bool by_node = false;
};

struct CompareArguments {
  std::vector<std::string> against;
  /// Each is `FILE` or `NAME=FILE`.
  std::vector<std::string> expected;
  Tolerance tolerance;
  std::optional<std::string> output_folder;
};

void run_command(const ModelArguments& arguments, const RunArguments& run);
void inspect_command(const ModelArguments& arguments, const InspectArguments& wanted);
/// Without a count of `runs`, these two run for about a second.
void bench_command(const ModelArguments& arguments, std::optional<int> runs);
void profile_command(const ModelArguments& arguments, std::optional<int> runs,
                     const ProfileArguments& profile);
/// Throws on a mismatch, once it has printed its findings.
void compare_command(const ModelArguments& arguments, const CompareArguments& compare);
void convert_command(const ModelArguments& arguments, const std::string& destination);
void backends_command(const Options& options, bool json);

}  // namespace ulna::cli
