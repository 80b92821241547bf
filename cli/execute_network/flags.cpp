#include <memory>

#include <CLI/CLI.hpp>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "execute_network/execute_network.hpp"

namespace ulna::cli {
namespace {

/// These say nothing that Ulna doesn't do anyway, or can't read from the model.
constexpr std::array granted_flags{"--infer-output-shape",  "--allow-expanded-dims",
                                   "-R,--reuse-buffers",    "--import-inputs-if-aligned",
                                   "--save-cached-network", "-D,--armnn-tflite-delegate"};
constexpr std::array granted_options{"-y,--input-type", "-z,--output-type"};

constexpr std::array refused_flags{"-A,--compare-with-tflite",
                                   "-F,--print-intermediate-layers-to-file",
                                   "--parse-unsupported",
                                   "--serialize-to-armnn",
                                   "-n,--concurrent",
                                   "-a,--enable-external-profiling",
                                   "-g,--file-only-external-profiling",
                                   "--timeline-profiling"};
constexpr std::array refused_options{"--MLGOTuningFilePath", "--file-format",
                                     "-j,--outgoing-capture-file", "-k,--incoming-capture-file",
                                     "-u,--counter-capture-period"};

[[noreturn]] void refuse(std::string_view flags, const std::string& value = "") {
  throw UsageError(text("{}{} is not supported; see docs/from-arm-nn.md for what to use instead",
                        flags.substr(flags.find("--")), value.empty() ? "" : " " + quote(value)));
}

void add_list(CLI::App& command, const char* flags, std::vector<std::string>& list,
              const char* help) {
  command.add_option(flags, CLI::callback_t(), help)
      ->type_name("A,B")
      ->take_all()
      ->each([&list](const std::string& items) {
        for (std::string& item : split(items)) list.push_back(std::move(item));
      });
}

/// Refuses any value but those listed.
void add_limited(CLI::App& command, const char* flags, const std::vector<std::string>& allowed) {
  const auto check = [flags, allowed](const std::string& value) {
    if (std::ranges::count(allowed, value) == 0) refuse(flags, value);
  };
  command.add_option_function<std::string>(flags, check)->group("");
}

void add_hidden(CLI::App& command) {
  for (const char* flags : granted_flags) command.add_flag(flags)->group("");
  for (const char* flags : granted_options) command.add_option(flags, CLI::callback_t())->group("");
  for (const char* flags : refused_flags)
    command.add_flag_callback(flags, [flags] { refuse(flags); })->group("");
  for (const char* flags : refused_options) add_limited(command, flags, {""});
  add_limited(command, "-x,--subgraph-number", {"0"});
  add_limited(command, "-P,--thread-pool-size", {"0"});
  add_limited(command, "-T,--tflite-executor", {"parser", "delegate", "opaquedelegate"});
  add_limited(command, "-f,--model-format", {"tflite-binary", "onnx-binary"});
}

}  // namespace

void define_execute_network(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("execute-network",
                                          "Run a model with the flags of Arm NN's ExecuteNetwork");
  const auto shared = std::make_shared<ExecuteArguments>();
  ExecuteArguments& arguments = *shared;
  compat::Settings& settings = arguments.settings;
  command.add_option("-m,--model-path", arguments.model, "The model's file")->required();
  add_list(command, "-c,--compute", settings.backends,
           "CpuAcc, CpuRef, GpuAcc or TosaRef, in order of preference");
  command.add_option("-b,--dynamic-backends-path", settings.plugins,
                     "A folder of plug-ins for Ulna");
  command.add_option("-i,--input-name", arguments.input_names,
                     "The order of the inputs' files and shapes");
  command.add_option("-o,--output-name", arguments.output_names, "The outputs to give, in order");
  command.add_option("-d,--input-tensor-data", arguments.input_files,
                     "Text or .npy files, which iterations cycle through (default: zeros)");
  command.add_option("-s,--input-tensor-shape", arguments.shapes, "Such as 1,3,224,224:1,10");
  command.add_option("-w,--write-outputs-to-file", arguments.output_files,
                     "Text or .npy files, which iterations cycle through");
  command.add_option("-I,--iterations", arguments.iterations, "How many runs")
      ->check(CLI::PositiveNumber);
  command
      .add_option("-r,--threshold-time", arguments.threshold_ms,
                  "Fail if a run takes more milliseconds")
      ->check(CLI::NonNegativeNumber);
  command.add_option("--number-of-threads", settings.threads, "For one run")
      ->check(CLI::NonNegativeNumber);
  command.add_flag("-q,--quantize-input", arguments.quantizes_inputs,
                   "The input files hold real numbers");
  command.add_flag("-l,--dequantize-output", arguments.dequantizes_outputs, "Give real numbers");
  command.add_flag("-N,--do-not-print-output", arguments.hides_outputs, "Print only times");
  command.add_flag("-p,--print-intermediate-layers", arguments.prints_intermediates,
                   "Print every tensor");
  command.add_flag("-e,--event-based-profiling", arguments.profiles, "Print each step's time");
  command.add_flag("--output-network-details,--output-network-details-only",
                   arguments.prints_details, "Print the steps");
  command.add_flag("-v,--visualize-optimized-model", arguments.writes_dot,
                   "Write the plan beside the model, as .dot");
  command.add_flag("--enable-fast-math,--fp16-turbo-mode,--bf16-turbo-mode", settings.fast_math,
                   "Allow 16-bit float arithmetic");
  command.add_flag("--exact", settings.exact, "Round integers as the model's framework does");
  command.add_option("-C,--compare-output", arguments.comparison_files, "Files that -w wrote");
  add_list(command, "-B,--compare-output-with-backend", arguments.comparison_backends,
           "Back ends to compare with");
  command.add_option_function<int>(
      "--tuning-level", [&settings](int level) { settings.tunes_gpu = level > 0; },
      "Above 0, tune GpuAcc");
  command
      .add_option("--tuning-path,--cached-network-filepath", settings.gpu_file,
                  "Keep GpuAcc's cache in a folder beside this")
      ->take_last();
  add_hidden(command);
  command.callback([shared] { execute_network_command(*shared); });
}

}  // namespace ulna::cli
