// The `ulna` command: its arguments, and its exit status.

#include <cmath>
#include <cstdio>
#include <new>
#include <stdexcept>

#include <CLI/CLI.hpp>

#include <ulna/ulna.hpp>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "terminal.hpp"

#if defined(ULNA_HAS_COMPAT)
#include "execute_network/execute_network.hpp"
#endif

namespace ulna::cli {
namespace {

constexpr int exit_refused = 1;
constexpr int exit_usage = 2;

/// The numbers in a list such as `1,3,224,224`, or nothing if it holds anything else.
template <class Number>
std::optional<std::vector<Number>> parse_list(const std::string& list) {
  std::vector<Number> numbers;
  if (list.empty()) return numbers;
  for (const std::string& item : CLI::detail::split(list, ',')) {
    const std::optional number = parse_number<Number>(trim(item));
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

void read_shape(const std::string& argument, Options& options) {
  const size_t equals = argument.rfind('=');
  const bool named = equals != std::string::npos;
  const auto extents = parse_list<int64_t>(named ? argument.substr(equals + 1) : argument);
  const auto negative = [](int64_t extent) { return extent < 0; };
  if (!extents || extents->size() > Shape::max_rank || std::ranges::any_of(*extents, negative)) {
    throw UsageError(text("--shape takes NAME=1,3,224,224, with at most {} extents, but got {}",
                          Shape::max_rank, quote(argument)));
  }
  options.shapes[named ? argument.substr(0, equals) : ""] = Shape(*extents);
}

void read_backend_option(const std::string& argument, Options& options) {
  const size_t dot = argument.find('.');
  const size_t equals = argument.find('=');
  if (equals == std::string::npos || dot > equals) {
    throw UsageError(
        text("--backend-option takes BACKEND.NAME=VALUE, but got {}", quote(argument)));
  }
  const std::string name = argument.substr(dot + 1, equals - dot - 1);
  options.backend_options[argument.substr(0, dot)][name] = argument.substr(equals + 1);
}

std::vector<double> read_channel_values(const char* flag, const std::string& list) {
  const auto values = parse_list<double>(list);
  const auto finite = [](double value) { return std::isfinite(value); };
  if (!values || values->empty() || !std::ranges::all_of(*values, finite)) {
    throw UsageError(
        text("{} takes one number, or one per channel as in 123.7,116.3,103.5, "
             "but got {}",
             flag, quote(list)));
  }
  return *values;
}

Colour read_colour(const std::string& words) {
  if (equals_in_any_case(words, "white")) return {255, 255, 255};
  if (equals_in_any_case(words, "black")) return {0, 0, 0};
  const std::vector levels = parse_list<double>(words).value_or(std::vector<double>());
  const auto is_level = [](double level) { return level >= 0 && level <= 255; };
  if (levels.size() != 3 || !std::ranges::all_of(levels, is_level)) {
    throw UsageError(
        text("--background takes white, black, or R,G,B from 0 to 255, but got {}", quote(words)));
  }
  return {levels[0], levels[1], levels[2]};
}

using Reader = std::function<void(const std::string&)>;

/// An option with one value, which never swallows the positional arguments after it.
CLI::Option* add(CLI::App& command, const char* flag, const char* value, const char* help,
                 const Reader& read) {
  return command.add_option_function<std::string>(flag, read, help)->type_name(value);
}

/// The same for one that may be given many times.
void add_repeated(CLI::App& command, const char* flag, const char* value, const char* help,
                  const Reader& read) {
  command.add_option(flag, CLI::callback_t(), help)->type_name(value)->take_all()->each(read);
}

template <class Count>
Reader count_into(Count& count, const char* flag, int least) {
  return [&count, flag, least](const std::string& digits) {
    const int number = parse_number<int>(trim(digits)).value_or(least - 1);
    if (number < least) {
      throw UsageError(
          text("{} takes a whole number from {} up, but got {}", flag, least, quote(digits)));
    }
    count = number;
  };
}

void add_size(CLI::App& command, const char* flag, const char* help,
              const std::function<void(int64_t)>& take) {
  add(command, flag, "SIZE", help,
      [flag, take](const std::string& size) {
        const int64_t bytes = parse_number<int64_t>(size).value_or(0);
        if (bytes == 0) throw UsageError(text("{} takes a size above 0", std::string_view(flag)));
        take(bytes);
      })
      ->transform(CLI::AsSizeValue(false).description(""))
      ->transform([](const std::string& size) { return size.starts_with('-') ? "0" : size; });
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "ulna " + version());
    app_.require_subcommand(0, 1);
    define_run();
    define_inspect();
    define_bench();
    define_profile();
    define_compare();
    define_convert();
    name_text_command("chat", "Talk with a language model");
    name_text_command("transcribe", "Write down the speech in a recording");
#if defined(ULNA_HAS_COMPAT)
    define_execute_network(app_);
#endif
    CLI::App& backends = add_command("backends", "List the back ends and instruction sets");
    backends.callback([this] { backends_command(arguments_.options, arguments_.json); });
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      throw UsageError(text("{}; see `ulna --help`", error.what()));
    }
    if (!app_.get_subcommands().empty()) return 0;
    std::fputs(app_.help().c_str(), stderr);
    return exit_usage;
  }

 private:
  CLI::App& add_command(const char* name, const char* help) {
    CLI::App& command = *app_.add_subcommand(name, help);
    command.add_flag("--json", arguments_.json, "Print the result as JSON");
    add_repeated(command, "--backend-path", "PATH", "A plug-in, or a folder of them",
                 [this](auto& path) { arguments_.options.backend_paths.emplace_back(path); });
    return command;
  }

  CLI::App& add_model_command(const char* name, const char* help) {
    CLI::App& command = add_command(name, help);
    Options& options = arguments_.options;
    command.add_option("MODEL", arguments_.path, "A TFLite, ONNX, TOSA, .armnn or .ulna file")
        ->required()
        ->type_name("");
    add(command, "--backends", "A,B", "In order of preference (default: cpu,reference)",
        [&](auto& list) { options.backends = split(list); });
    add(command, "--threads", "N", "For one run (default: all that this process may use)",
        count_into(options.threads, "--threads", 0));
    command.add_flag("--exact", options.exact, "Round integers as the model's framework does");
    command.add_flag("--fast-math", options.fast_math, "Allow 16-bit float arithmetic");
    add_repeated(command, "--shape", "NAME=1,3,224,224", "The shape of an input with free extents",
                 [&](auto& argument) { read_shape(argument, options); });
    add(command, "--isa", "NAME", "Hold cpu to one instruction set; see `ulna backends`",
        [&](auto& isa) { options.isa = isa; });
    add(command, "--signature", "NAME", "The TFLite signature to run",
        [this](auto& signature) { arguments_.load.signature = signature; });
    add(command, "--member", "NAME", "The model to take from a bundle, such as a .task file",
        [this](auto& member) { arguments_.load.member = member; });
    add(command, "--cache-dir", "DIR", "Keep packed weights there, for later runs to map",
        [this](auto& folder) { arguments_.load.cache_dir = folder; });
    add_size(command, "--cache-limit", "The most that --cache-dir may hold (default: 4G)",
             [this](int64_t bytes) { arguments_.load.cache_limit = bytes; });
    add_repeated(command, "--backend-option", "BACKEND.NAME=VALUE", "An option of one back end",
                 [&](auto& argument) { read_backend_option(argument, options); });
    add(command, "--memory-strategy", "NAME", "How tensors share memory (default: offsets)",
        [&](auto& strategy) { options.memory_strategy = strategies_.at(strategy); })
        ->check(CLI::IsMember(strategies_));
    add_size(command, "--memory-limit", "Refuse work that needs more, such as 512M",
             [&](int64_t bytes) { options.memory_limit = bytes; });
    return command;
  }

  void add_inputs(CLI::App& command) {
    ImageOptions& image = arguments_.image;
    command.add_option("INPUT", arguments_.inputs, "FILE or NAME=FILE: .npy, text or an image")
        ->type_name("");
    const auto scaling = [&image]() -> PixelScaling& {
      return image.scaling ? *image.scaling : image.scaling.emplace();
    };
    CLI::Option* const pixels =
        add(command, "--pixels", "NAME", "Scale images: unit, signed, raw, imagenet or caffe",
            [&](auto& name) {
              image.scaling = named_scaling(name);
              if (image.scaling) return;
              throw UsageError(
                  text("there is no --pixels {}; choose from:{}", quote(name), scaling_choices()));
            });
    add(command, "--mean", "R,G,B", "Or scale them as (pixel - mean) / std, for pixels of 0 to 255",
        [=](auto& list) { scaling().mean = read_channel_values("--mean", list); })
        ->excludes(pixels);
    add(command, "--std", "R,G,B", "One number serves every channel, here and in --mean",
        [=](auto& list) {
          const auto& values = scaling().deviation = read_channel_values("--std", list);
          if (std::ranges::count(values, 0.0) > 0) throw UsageError("--std can't be 0");
        })
        ->excludes(pixels);
    add(command, "--background", "COLOUR", "What shows through an image: white, black or R,G,B",
        [&](auto& words) { image.background = read_colour(words); });
    command.add_flag("--crop", image.crop, "Take an image's centre instead of stretching it");
    command.add_option("--sample-rate", arguments_.sample_rate, "Resample recordings to this")
        ->type_name("HZ")
        ->check(CLI::Range(1, 1'000'000).description(""));
  }

  void add_prompt_length(CLI::App& command) {
    command.get_option("MODEL")->description(
        "A TFLite, ONNX, TOSA, .armnn or .ulna file, or a language model's folder");
    add(command, "--prompt-tokens", "N", "The length of a language model's prompt (default: 256)",
        count_into(arguments_.language.prompt_tokens, "--prompt-tokens", 1));
  }

  void add_phase(CLI::App& command) {
    add(command, "--phase", "NAME", "Show only this part of a language model's work",
        [this](auto& name) { arguments_.language.phase = name; })
        ->check(CLI::IsMember({"encoder", "prompt", "decode"}));
  }

  /// Text needs a tokenizer, so the Python package answers these before it starts this program.
  void name_text_command(const std::string& name, const std::string& help) {
    CLI::App& command = *app_.add_subcommand(name, help + " (comes with the Python package)");
    command.prefix_command()->set_help_flag();
    command.callback([name] {
      throw Error(ErrorKind::unsupported,
                  text("`ulna {0}` comes with the Python package; get it with `pip install "
                       "'ulna[text]'`, and run `python -m ulna {0}`",
                       name));
    });
  }

  void define_run() {
    CLI::App& command = add_model_command("run", "Run a model on files");
    add_inputs(command);
    add(command, "--labels", "FILE", "The name of each class, one a line",
        [this](auto& file) { run_.labels = file; });
    add(command, "--top", "K", "How many of the highest scores to print (default: 5)",
        count_into(run_.top, "--top", 1));
    add(command, "--output", "DIR", "Write each output there as a .npy file",
        [this](auto& folder) { run_.output_folder = folder; });
    add_repeated(command, "--tensor", "NAME",
                 "Give this tensor of the file in place of the outputs",
                 [this](auto& name) { run_.tensors.push_back(name); });
    command.callback([this] { run_command(arguments_, run_); });
  }

  void define_inspect() {
    CLI::App& command = add_model_command("inspect", "Show the signature, the plan and its memory");
    add_prompt_length(command);
    add_phase(command);
    command.add_flag("--steps", inspect_.all_steps, "List every step, however many there are");
    command.add_flag("--dot", inspect_.dot, "Print the plan as a Graphviz graph")
        ->excludes("--json");
    command.callback([this] { inspect_command(arguments_, inspect_); });
  }

  void define_convert() {
    CLI::App& command = add_model_command(
        "convert",
        "Save a model or a language model's folder as one .ulna file, or export TOSA 1.0");
    command.add_option("OUT", destination_, "The .ulna or .tosa file to write")
        ->required()
        ->type_name("");
    command.callback([this] { convert_command(arguments_, destination_); });
  }

  CLI::App& add_timing_command(const char* name, const char* help) {
    CLI::App& command = add_model_command(name, help);
    add_inputs(command);
    add_prompt_length(command);
    add(command, "--runs", "N", "How many runs to time (default: a second's worth)",
        count_into(runs_, "--runs", 1));
    return command;
  }

  void define_bench() {
    CLI::App& command = add_timing_command("bench", "Time loading and running");
    add(command, "--tokens", "N", "How many steps it then decodes (default: 64)",
        count_into(arguments_.language.tokens, "--tokens", 1));
    command.callback([this] { bench_command(arguments_, runs_); });
  }

  void define_profile() {
    CLI::App& command = add_timing_command("profile", "Show where the time goes");
    add_phase(command);
    command.add_flag("--steps", profile_.by_step, "List every step");
    command.add_flag("--nodes", profile_.by_node, "List every node of the file");
    add(command, "--trace", "FILE", "Write a run as trace JSON, for Perfetto",
        [this](auto& file) { profile_.trace = file; });
    add(command, "--html", "FILE", "Write a page with charts",
        [this](auto& file) { profile_.html = file; });
    command.callback([this] { profile_command(arguments_, runs_, profile_); });
  }

  void define_compare() {
    CLI::App& command = add_model_command("compare", "Find the first node that goes wrong");
    add_inputs(command);
    add(command, "--against", "A,B", "The back ends to trust (default: reference, unless --expect)",
        [this](auto& list) { compare_.against = split(list); });
    add(command, "--engine", "NAME", "Or trust onnxruntime or litert (in the Python package)",
        [](auto&) {
          throw UsageError(
              "--engine calls that engine from Python; run `python -m ulna compare --engine ...`");
        });
    command
        .add_option("--expect", compare_.expected, "Saved outputs to check, as FILE or NAME=FILE")
        ->type_name("FILE");
    add(command, "--tolerance", "ERROR", "The relative error to allow (default: 1e-4 for float32)",
        [this](auto& digits) {
          const double relative = parse_number<double>(trim(digits)).value_or(-1);
          if (!(relative >= 0)) {
            throw UsageError(
                text("--tolerance takes a number such as 1e-3, but got {}", quote(digits)));
          }
          compare_.tolerance.relative = relative;
        });
    add(command, "--steps", "N", "How far off an integer may be (default: 0)",
        count_into(compare_.tolerance.steps, "--steps", 0));
    add(command, "--output", "DIR", "Write the node at fault there, with its inputs",
        [this](auto& folder) { compare_.output_folder = folder; });
    command.callback([this] { compare_command(arguments_, compare_); });
  }

  const std::map<std::string, MemoryStrategy> strategies_{{"offsets", MemoryStrategy::offsets},
                                                          {"blobs", MemoryStrategy::blobs},
                                                          {"no_reuse", MemoryStrategy::no_reuse}};
  CLI::App app_{"Runs trained neural networks from TFLite, ONNX and TOSA files.", "ulna"};
  ModelArguments arguments_;
  RunArguments run_;
  InspectArguments inspect_;
  ProfileArguments profile_;
  CompareArguments compare_;
  std::optional<int> runs_;
  std::string destination_;
};

}  // namespace
}  // namespace ulna::cli

int main(int argc, char** argv) {
  using namespace ulna::cli;
  try {
    return CommandLine().execute(argc, argv);
  } catch (const UsageError& error) {
    complain(error.what());
    return exit_usage;
  } catch (const std::bad_alloc&) {
    complain("out of memory");
  } catch (const std::length_error&) {
    complain("a list outgrew the address space; use smaller inputs");
  } catch (const std::exception& error) {
    complain(error.what());
  }
  return exit_refused;
}
