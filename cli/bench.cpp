// `ulna bench`.

#include <algorithm>
#include <cmath>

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

}  // namespace

void bench_command(const ModelArguments& arguments, std::optional<int> runs) {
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
