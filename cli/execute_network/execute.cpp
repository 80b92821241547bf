#include <algorithm>
#include <cmath>
#include <numeric>

#include <ulna/ulna.hpp>

#include "base/fail.hpp"
#include "base/parse.hpp"
#include "base/tensor_info.hpp"
#include "commands.hpp"
#include "execute_network/execute_network.hpp"
#include "execute_network/tensor_files.hpp"
#include "files/destinations.hpp"
#include "files/file.hpp"
#include "ports.hpp"
#include "repeat.hpp"
#include "terminal.hpp"

namespace ulna::cli {
namespace {

using Tensors = std::vector<Tensor>;

/// The places of the ports in a list of names, or of all of them if it is empty.
std::vector<size_t> order_of(const Ports& ports, const std::string& names) {
  std::vector<size_t> order;
  for (const std::string& name : split(names)) {
    const std::optional<size_t> place = ports.find(name);
    if (!place) ports.fail_unknown(name);
    if (std::ranges::count(order, *place) > 0)
      throw UsageError(text("{} is named twice", quote(name)));
    order.push_back(*place);
  }
  if (!order.empty()) return order;
  order.resize(ports.specs.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Shape parse_shape(const std::string& list) {
  std::string commas = list;
  std::ranges::replace_if(commas, [](char c) { return c == ' ' || c == '\t'; }, ',');
  Shape shape;
  for (const std::string& digits : split(commas)) {
    if (digits.empty()) continue;
    const std::optional extent = parse_number<uint32_t>(digits);
    if (!extent)
      throw UsageError(
          text("--input-tensor-shape takes 1,3,224,224:1,10, but got {}", quote(list)));
    shape.push_back(*extent);
  }
  return shape;
}

/// A list has whole sets of files, with one in each set for each of `count` tensors.
std::vector<std::string> files_of(const std::string& list, size_t count, std::string_view flag) {
  std::vector<std::string> files = split(list);
  if (!files.empty() && (count == 0 || files.size() % count != 0)) {
    throw UsageError(text("{} has {}, which is not a multiple of {}", flag,
                          counted(files.size(), "file"), counted(count, "tensor")));
  }
  return files;
}

void print_difference(const Tensor& a, const Tensor& b) {
  check_argument(a.bytes().size() == b.bytes().size(), "{} can't be compared with {}", a.info(),
                 b.info());
  const auto squared = [](std::byte x, std::byte y) {
    return std::pow(std::to_integer<int>(x) - std::to_integer<int>(y), 2);
  };
  const double sum = std::inner_product(a.bytes().begin(), a.bytes().end(), b.bytes().begin(), 0.0,
                                        std::plus(), squared);
  print_line(text("Byte level root mean square error: {:g}",
                  sum == 0 ? 0 : std::sqrt(sum / static_cast<double>(a.bytes().size()))));
}

class Executor {
 public:
  explicit Executor(const ExecuteArguments& arguments)
      : arguments_(arguments),
        model_(Model::load(arguments.model)),
        inputs_(order_of(Ports::inputs(model_), arguments.input_names)),
        outputs_(order_of(Ports::outputs(model_), arguments.output_names)),
        input_files_(files_of(arguments.input_files, inputs_.size(), "--input-tensor-data")),
        output_files_(files_of(arguments.output_files, outputs_.size(), "--write-outputs-to-file")),
        comparison_files_(
            files_of(arguments.comparison_files, outputs_.size(), "--compare-output")) {
    choose_shapes();
    claim_files();
    read_inputs();
  }

  void run() {
    const Session session = make_session(arguments_.settings.backends);
    std::optional<Session> rival;
    if (!arguments_.comparison_backends.empty())
      rival = make_session(arguments_.comparison_backends);
    if (arguments_.prints_details) print_details(session.report());

    Profile profile;
    std::map<std::string, std::string> contents;
    double slowest = 0;
    for (size_t iteration = 0; iteration < arguments_.iterations; ++iteration) {
      const Tensors& inputs = feeds_[iteration % feeds_.size()];
      // On a clone, so that any state moves on only once.
      if (arguments_.profiles) profile.add(session.clone().profile(inputs));
      if (arguments_.prints_intermediates) session.clone().watch(inputs, print_intermediate);
      const double start = now();
      const Tensors results = session.run(inputs);
      const double milliseconds = 1e3 * (now() - start);
      slowest = std::max(slowest, milliseconds);
      report(iteration, results, rival ? rival->run(inputs) : Tensors(), contents);
      print_line(text("Inference time: {:.2f} ms", milliseconds));
    }
    if (arguments_.profiles) print(profile.to_trace());

    FileBatch files;
    if (arguments_.writes_dot) contents[dot_file()] = to_dot(session.report());
    for (const auto& [file, content] : contents) files.add(file, content);
    files.commit();
    check_argument(arguments_.threshold_ms == 0 || slowest <= arguments_.threshold_ms,
                   "a run took {:.2f} ms, which is over --threshold-time {}", slowest,
                   arguments_.threshold_ms);
  }

 private:
  void choose_shapes() {
    const std::vector<std::string> lists = split(arguments_.shapes, ':');
    if (inputs_.size() != model_.inputs().size() ||
        (!lists.empty() && lists.size() != inputs_.size())) {
      throw UsageError("--input-name and --input-tensor-shape must list every input: " +
                       Ports::inputs(model_).describe_all());
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const TensorSpec& spec = model_.inputs()[inputs_[i]];
      shapes_[spec.name] = lists.empty() ? spec.default_shape : parse_shape(lists[i]);
    }
  }

  std::filesystem::path dot_file() const {
    return std::filesystem::path(arguments_.model).replace_extension(".dot");
  }

  void claim_files() const {
    Destinations destinations;
    for (const auto& path : model_.files()) destinations.protect(path);
    for (const auto& files : {input_files_, comparison_files_}) {
      for (const std::string& file : files) destinations.protect(file);
    }
    for (const std::string& file : output_files_) destinations.claim(file, kind_of_output(file));
    if (arguments_.writes_dot) destinations.claim(dot_file(), FileKind::plan_graph);

    // Iterations cycle through both lists, and those that share a file must share their inputs.
    if (input_files_.empty() || output_files_.empty()) return;
    const size_t input_sets = input_files_.size() / inputs_.size();
    const size_t output_sets = output_files_.size() / outputs_.size();
    if (arguments_.iterations > output_sets && output_sets % input_sets != 0) {
      throw UsageError(
          text("the results of different inputs would both go to {}; give --write-outputs-to-file "
               "a file for each output of each of the {} sets of inputs",
               quote(output_files_.front()), input_sets));
    }
  }

  void read_inputs() {
    const std::vector<std::string>& files = input_files_;
    feeds_.assign(files.empty() ? 1 : files.size() / inputs_.size(), Tensors(inputs_.size()));
    for (size_t i = 0; i < feeds_.size() * inputs_.size(); ++i) {
      const size_t place = inputs_[i % inputs_.size()];
      const TensorSpec& spec = model_.inputs()[place];
      const TensorInfo info = with_shape(spec.info, shapes_.at(spec.name));
      feeds_[i / inputs_.size()][place] =
          files.empty() ? Tensor(info)
                        : read_tensor(files[i], spec.name, info, arguments_.quantizes_inputs);
    }
  }

  Session make_session(const std::vector<std::string>& backends) const {
    compat::Settings settings = arguments_.settings;
    settings.backends = backends;
    std::vector<std::string> warnings;
    Options options = compat::options_for(settings, warnings);
    for (const std::string& warning : warnings) complain("warning: " + warning);
    options.shapes = shapes_;
    return Session(model_, std::move(options));
  }

  static void print_details(const PlanReport& plan) {
    for (const PlanReport::Step& step : plan.steps) {
      print_line(text("{} on {}, {}: {}", step.op, compat::armnn_name(step.backend), step.kernel,
                      join(step.sources, " + ")));
    }
  }

  static void print_intermediate(const std::string& name, const Tensor& tensor) {
    print_line(text("{} {}: {}", name, tensor.info(), values_text(tensor, false)));
  }

  Tensor shown(const Tensor& result) const {
    return arguments_.dequantizes_outputs && result.quantization()
               ? Tensor(result.shape(), result.to_floats())
               : result;
  }

  void report(size_t iteration, const Tensors& results, const Tensors& rivals,
              std::map<std::string, std::string>& contents) const {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const std::string& name = model_.outputs()[outputs_[i]].name;
      const Tensor result = shown(results[outputs_[i]]);
      const auto pick = [&](const std::vector<std::string>& files) {
        return files[(iteration * outputs_.size() + i) % files.size()];
      };
      if (!arguments_.hides_outputs) print_line(text("{}: {}", name, values_text(result, false)));
      if (!output_files_.empty())
        contents[pick(output_files_)] = write_tensor(pick(output_files_), name, result);
      if (!comparison_files_.empty())
        print_difference(result, read_tensor(pick(comparison_files_), name, result.info(), false));
      if (!rivals.empty()) print_difference(results[outputs_[i]], rivals[outputs_[i]]);
    }
  }

  const ExecuteArguments& arguments_;
  Model model_;
  std::vector<size_t> inputs_;
  std::vector<size_t> outputs_;
  std::vector<std::string> input_files_;
  std::vector<std::string> output_files_;
  std::vector<std::string> comparison_files_;
  std::map<std::string, Shape> shapes_;
  /// Iterations take these in turn.
  std::vector<Tensors> feeds_;
};

}  // namespace

void execute_network_command(const ExecuteArguments& arguments) {
  Executor(arguments).run();
}

}  // namespace ulna::cli
