// `ulna bench`.

#include <algorithm>
#include <cmath>

#include "language.hpp"
#include "os/process.hpp"
#include "repeat.hpp"
#include "results.hpp"
#include "terminal.hpp"

namespace ulna::cli {
namespace {

double seconds_for(FunctionRef<void()> work) {
  const double start = now();
  work();
  return now() - start;
}

/// The least time that at least `share` of `times` don't exceed.
double percentile(std::vector<double>& times, double share) {
  const auto rank = static_cast<int64_t>(std::ceil(share * static_cast<double>(times.size())));
  const auto chosen = times.begin() + std::max<int64_t>(rank - 1, 0);
  std::nth_element(times.begin(), chosen, times.end());
  return *chosen;
}

void print_benchmark(const std::string& path, const Benchmark& benchmark) {
  print_line(text("{} on {}", path, to_text(benchmark.setup)));
  Table table("lrl");
  table.add({"load", milliseconds(benchmark.load)});
  table.add({"first run", milliseconds(benchmark.first_run)});
  table.add({"fastest", milliseconds(benchmark.min)});
  table.add({"median", milliseconds(benchmark.median), "of " + counted(benchmark.runs, "run")});
  table.add({"p99", milliseconds(benchmark.p99)});
  table.add({"peak memory", bytes_text(benchmark.peak_memory_bytes)});
  table.print();
}

/// `load` leaves out the time to read the model's file.
Benchmark benchmark_model(const Model& model, const ModelArguments& arguments,
                          std::optional<int> runs) {
  Benchmark benchmark;
  const std::vector<Input> inputs = read_inputs(model, arguments, MissingInputs::randomise);
  const double start = now();
  const Session session = make_session(model, arguments, inputs);
  benchmark.load = now() - start;

  const std::vector<Tensor> tensors = tensors_of(inputs);
  const auto run = [&] { session.run(tensors); };
  benchmark.first_run = seconds_for(run);
  std::vector<double> times;
  benchmark.runs = repeat(runs, [&] { times.push_back(seconds_for(run)); });
  benchmark.min = percentile(times, 0);
  benchmark.median = percentile(times, 0.5);
  benchmark.p99 = percentile(times, 0.99);
  benchmark.peak_memory_bytes = peak_memory_bytes();
  benchmark.setup = setup_of(session, session.report());
  return benchmark;
}

void print_speeds(const std::string& path, const LanguageBenchmark& benchmark) {
  print_line(text("{} on {}", path, to_text(benchmark.setup)));
  Table table("lrl");
  table.add({"load", milliseconds(benchmark.load)});
  table.add({"first run", milliseconds(benchmark.first_run)});
  const auto add = [&](const char* name, const LanguageBenchmark::Speed& speed) {
    table.add({name, text("{:.1f} tokens/s", speed.tokens_per_second()),
               text("{} in {}, the median of {}", counted(speed.tokens, "token"),
                    milliseconds(speed.median), counted(benchmark.runs, "run"))});
  };
  add("prompt", benchmark.prompt);
  add("decode", benchmark.decode);
  table.add({"peak memory", bytes_text(benchmark.peak_memory_bytes)});
  table.print();
}

void bench_language_model(const ModelArguments& arguments, std::optional<int> runs) {
  // Each takes seconds.
  constexpr int default_generations = 3;
  LanguageBenchmark benchmark;
  const double start = now();
  Rehearsal rehearsal(arguments);
  benchmark.load = now() - start;

  const auto read_prompt = [&] { rehearsal.read_prompt(); };
  const auto decode = [&] { rehearsal.decode(); };
  benchmark.first_run = seconds_for(read_prompt);
  benchmark.first_run += seconds_for(decode);
  std::vector<double> prompts;
  std::vector<double> decodes;
  benchmark.runs = repeat(runs.value_or(default_generations), [&] {
    prompts.push_back(seconds_for(read_prompt));
    decodes.push_back(seconds_for(decode));
  });
  benchmark.prompt = {rehearsal.prompt_tokens(), percentile(prompts, 0), percentile(prompts, 0.5)};
  benchmark.decode = {rehearsal.decoded_tokens(), percentile(decodes, 0), percentile(decodes, 0.5)};
  benchmark.peak_memory_bytes = peak_memory_bytes();

  Generator& generator = rehearsal.generator();
  generator.rewind(generator.tokens().size() - 1);
  const Session step = generator.session_for(1);
  benchmark.setup = setup_of(step, step.report());
  if (arguments.json) return print(to_json(benchmark));
  print_speeds(arguments.path, benchmark);
}

}  // namespace

void bench_command(const ModelArguments& arguments, std::optional<int> runs) {
  if (is_language_model(arguments)) return bench_language_model(arguments, runs);
  const double start = now();
  const Model model = load_model(arguments);
  const double reading = now() - start;
  Benchmark benchmark;
  with_shape_advice(model, arguments, [&] { benchmark = benchmark_model(model, arguments, runs); });
  benchmark.load += reading;
  if (arguments.json) return print(to_json(benchmark));
  print_benchmark(arguments.path, benchmark);
}

}  // namespace ulna::cli
