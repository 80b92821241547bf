#pragma once

// What the commands find. Each prints its result as text, or hands it to `to_json`.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <ulna/compare.hpp>
#include <ulna/generator.hpp>
#include <ulna/profile.hpp>
#include <ulna/session.hpp>

#include "inputs.hpp"

namespace ulna::cli {

/// One of the highest scores in one row of an output.
struct Ranked {
  int64_t row = 0;
  int64_t index = 0;
  double score = 0;
  std::optional<std::string> label;
};

struct ValueRange {
  double min = 0;
  double mean = 0;
  double max = 0;
};

struct OutputSummary {
  std::string name;
  TensorInfo info;
  /// Absent for an empty tensor.
  std::optional<ValueRange> range;
  /// Empty unless the tensor is a list of scores, or a batch of such lists.
  std::vector<Ranked> top;
  /// Or else, for a labelled segmentation, its scores are shares of the pixels.
  bool ranks_areas = false;
  /// The first few, if it holds strings.
  std::vector<std::string> strings;
  /// Where it was saved, if anywhere.
  std::string file;
};

/// The settings in force, and how many steps each back end took, in order of preference.
struct Setup {
  Options options;
  std::vector<std::pair<std::string, int>> steps_by_backend;
};

struct RunResult {
  Setup setup;
  std::vector<Input> inputs;
  std::vector<OutputSummary> outputs;
};

struct Bundle {
  std::vector<std::string> members;
};

struct Inspection {
  Model model;
  Metadata metadata;
  /// Why the metadata is empty, if it is damaged.
  std::optional<Error> metadata_error;
  /// Why the model can't be run. There is then no setup and no plan.
  std::vector<std::string> problems;
  /// Nor are there if the model can be run, but not with 1 for each free extent. This says so.
  std::optional<std::string> needs_shapes;
  Setup setup;
  PlanReport plan;
};

/// What was found in one phase of a language model's generation.
template <class Result>
struct InPhase {
  std::string name;
  /// Such as "256 tokens".
  std::string work;
  Result result;
};

struct LanguageInspection {
  struct Planned {
    Setup setup;
    PlanReport plan;
  };

  const Generator& generator;
  std::vector<InPhase<Planned>> phases{};
};

struct Conversion {
  std::string file;
  uint64_t bytes = 0;
  Model original;
  Model written;
};

/// Times are in seconds, here and below.
struct Benchmark {
  Setup setup;
  int runs = 0;
  double load = 0;
  double first_run = 0;
  double min = 0;
  double median = 0;
  double p99 = 0;
  size_t peak_memory_bytes = 0;
};

struct LanguageBenchmark {
  struct Speed {
    int64_t tokens = 0;
    /// For all of those tokens.
    double min = 0;
    double median = 0;

    double tokens_per_second() const { return static_cast<double>(tokens) / median; }
  };

  Setup setup;
  int runs = 0;
  double load = 0;
  double first_run = 0;
  Speed prompt;
  Speed decode;
  size_t peak_memory_bytes = 0;
};

struct Timings {
  Setup setup;
  int runs = 0;
  std::vector<Profile::Step> steps;
  std::vector<Profile::Node> nodes;
  std::vector<Profile::Operator> operators;
  Profile::Planning planning;
  /// The sum of the steps' medians.
  double total = 0;
};

double gmacs_per_second(int64_t multiply_adds, double seconds);

struct Findings {
  /// An output beside the one in a file.
  struct Expectation {
    std::string name;
    std::string file;
    Difference difference;
  };

  Model model;
  /// Absent if there were only files to check.
  std::optional<Comparison> comparison{};
  std::vector<Expectation> expectations{};
  /// The reproducer's model, and then its inputs.
  std::vector<std::string> written{};

  bool agrees() const;
};

Setup setup_of(const Session& session, const PlanReport& plan);
/// Such as "cpu (64 steps, avx2), 2 threads".
std::string to_text(const Setup& setup);
std::string to_text(const Quantization& quantization);
/// Such as "Conv + Relu".
std::string to_text(const std::vector<SourceNode>& sources);

std::string to_json(const RunResult& result);
std::string to_json(const Bundle& bundle);
std::string to_json(const Inspection& inspection);
std::string to_json(const LanguageInspection& inspection);
std::string to_json(const Conversion& conversion);
/// The same with only the file's name.
std::string file_json(const std::string& file);
std::string to_json(const Benchmark& benchmark);
std::string to_json(const LanguageBenchmark& benchmark);
std::string to_json(const Timings& timings);
std::string to_json(const std::vector<InPhase<Timings>>& phases);
std::string to_json(const Findings& findings);
std::string to_json(const std::vector<BackendStatus>& backends);

}  // namespace ulna::cli
