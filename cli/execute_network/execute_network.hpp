#pragma once

#include <string>
#include <vector>

#include "compat/settings.hpp"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace ulna::cli {

/// What the flags of Arm NN's ExecuteNetwork ask for. Its lists have commas between their items.
struct ExecuteArguments {
  std::string model;
  compat::Settings settings;
  std::string input_names;
  std::string output_names;
  std::string input_files;
  std::string output_files;
  /// With colons between the inputs.
  std::string shapes;
  int iterations = 1;
  double threshold_ms = 0;
  bool quantizes_inputs = false;
  bool dequantizes_outputs = false;
  bool hides_outputs = false;
  bool prints_intermediates = false;
  bool profiles = false;
  bool prints_details = false;
  bool writes_dot = false;
  std::string comparison_files;
  std::vector<std::string> comparison_backends;
};

/// Adds the command `execute-network`.
void define_execute_network(CLI::App& app);

void execute_network_command(const ExecuteArguments& arguments);

}  // namespace ulna::cli
