// `ulna run`.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/labels.hpp"
#include "base/tensor_info.hpp"
#include "files/file.hpp"
#include "files/npy.hpp"
#include "results.hpp"
#include "terminal.hpp"

namespace ulna::cli {
namespace {

constexpr int default_top = 5;

/// Doubles, because an output may be an index too large for a float to hold. Complex numbers give
/// their magnitudes.
std::vector<double> real_values(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  if (tensor.type() == DataType::complex64) {
    const auto* const parts = reinterpret_cast<const float*>(tensor.bytes().data());
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = std::hypot(parts[2 * i], parts[2 * i + 1]);
    return values;
  }
  load_elements(tensor.type(), tensor.bytes().data(), values);
  const ChannelOf channel_of(tensor.info());
  const Quantization& quantization = tensor.quantization();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t channel = channel_of(i);
    values[i] = (values[i] - quantization.zero_point(channel)) * quantization.scale(channel);
  }
  return values;
}

/// The scores in each row of a list such as [1,10,1,1] or a batch such as [4,10]. Else zero.
int64_t classes_of(const Shape& shape) {
  if (shape.elements() == 0) return 0;
  if (shape.rank() == 2) return shape[1];
  const auto is_long = [](int64_t extent) { return extent > 1; };
  return std::ranges::count_if(shape, is_long) <= 1 ? shape.elements() : 0;
}

/// NaN comes first, so that it can't hide. Ties keep their order.
std::vector<Ranked> rank(std::span<const double> values, int64_t classes, int64_t top) {
  std::vector<Ranked> ranked;
  std::vector<int64_t> order(classes);
  for (int64_t row = 0; row < std::ssize(values) / classes; ++row) {
    const auto scores = values.subspan(row * classes, classes);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      return scores[a] > scores[b] || (std::isnan(scores[a]) && !std::isnan(scores[b]));
    });
    for (const int64_t index : std::span(order).first(std::min(top, classes))) {
      ranked.push_back({row, index, scores[index], std::nullopt});
    }
  }
  return ranked;
}

OutputSummary summarise(const std::string& name, const Tensor& tensor, int top) {
  OutputSummary output{.name = name, .info = tensor.info()};
  if (tensor.type() == DataType::string) {
    const std::span strings = tensor.values<std::string_view>();
    const std::span shown = strings.first(std::min<size_t>(strings.size(), top));
    output.strings.assign(shown.begin(), shown.end());
    return output;
  }
  const std::vector<double> values = real_values(tensor);
  if (values.empty()) return output;
  const auto [min, max] = std::ranges::minmax(values);
  const double sum = std::accumulate(values.begin(), values.end(), 0.0);
  output.range = {min, sum / static_cast<double>(values.size()), max};
  if (const int64_t classes = classes_of(tensor.shape())) output.top = rank(values, classes, top);
  return output;
}

Labels read_labels(const std::string& file) {
  const std::string content = read_file(file, Labels::most_bytes);
  try {
    return Labels(content);
  } catch (const Error& error) {
    rethrow_at(file, error);
  }
}

void attach_labels(const Labels& labels, const std::string& file,
                   std::vector<OutputSummary>& outputs) {
  bool used = false;
  std::vector<std::string> described;
  for (OutputSummary& output : outputs) {
    described.push_back(text("{} {}", quote(output.name), output.info));
    const auto names = labels.for_classes(classes_of(output.info.shape));
    if (!names) continue;
    for (Ranked& ranked : output.top) ranked.label = (*names)[ranked.index];
    used = true;
  }
  check_argument(used,
                 "{}: it has {}, but no output is a list of that many scores ({}); give a line "
                 "for each class, with no heading, and count any numbers from 0",
                 file, labels.extent(), join(described));
}

/// By the share of a segmentation's pixels that each class wins.
std::vector<Ranked> rank_by_area(const Tensor& scores, int64_t top) {
  const int64_t classes = scores.shape().back();
  const std::vector<double> values = real_values(scores);
  std::vector<double> shares(classes);
  for (auto pixel = values.begin(); pixel != values.end(); pixel += classes) {
    shares[std::max_element(pixel, pixel + classes) - pixel] +=
        static_cast<double>(classes) / static_cast<double>(values.size());
  }
  std::vector<Ranked> ranked = rank(shares, classes, top);
  std::erase_if(ranked, [](const Ranked& entry) { return entry.score == 0; });
  return ranked;
}

/// The labels of the model's file name a list of scores, the classes of a detector's boxes, or the
/// last axis of a segmentation.
void attach_own_labels(const TensorMetadata& metadata, const Tensor& tensor, int top,
                       OutputSummary& output) {
  if (metadata.labels.empty() || tensor.size() == 0) return;
  if (metadata.labels_name_values) {
    if (output.top.empty()) return;
    output.top.clear();
    for (const double value : real_values(tensor)) {
      const int64_t index = std::ssize(output.top);
      if (index == top) break;
      Ranked& entry = output.top.emplace_back(Ranked{0, index, value, std::nullopt});
      if (value >= 0 && value < static_cast<double>(metadata.labels.size())) {
        entry.label = metadata.labels[static_cast<size_t>(value)];
      }
    }
    return;
  }
  const bool is_list = !output.top.empty();
  const int64_t classes = is_list ? classes_of(tensor.shape()) : tensor.shape().back();
  check_model(metadata.labels.size() == classes,
              "the model's metadata has {} for output {}, which is {}; pack the right ones",
              counted(metadata.labels.size(), "label"), quote(output.name), output.info);
  if (!is_list) output.top = rank_by_area(tensor, top);
  output.ranks_areas = !is_list;
  for (Ranked& ranked : output.top) ranked.label = metadata.labels[ranked.index];
}

/// Calls `work`, and adds the ways to do without the labels of the model's file to its error.
void with_label_advice(FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_model) throw;
    fail(error.kind(), "{}, or give --labels, or just save the outputs with --output",
         error.what());
  }
}

std::vector<std::filesystem::path> claim_outputs(const Model& model,
                                                 const ModelArguments& arguments,
                                                 const RunArguments& run,
                                                 const std::vector<std::string>& names) {
  if (!run.output_folder) return {};
  Destinations destinations = destinations_of(model, arguments, {run.labels});
  std::vector<std::filesystem::path> paths = array_paths(*run.output_folder, names);
  for (const auto& path : paths) destinations.claim(path, FileKind::array);
  return paths;
}

void save(const std::vector<Tensor>& tensors, const std::vector<std::filesystem::path>& paths,
          std::vector<OutputSummary>& outputs) {
  FileBatch batch;
  for (size_t i = 0; i < paths.size(); ++i) {
    batch.add(paths[i], to_npy(tensors[i]));
    outputs[i].file = paths[i];
  }
  batch.commit();
}

std::string score_text(double score, const TensorInfo& info) {
  const bool is_whole = is_integer(info.type) || info.type == DataType::boolean;
  if (is_whole && !info.quantization) return text("{:.0f}", score);
  const double size = std::abs(score);
  return size == 0 || (size >= 1e-4 && size < 1e9) ? text("{:.4f}", score) : text("{:.0e}", score);
}

void print_scores(const OutputSummary& output) {
  const bool batch = output.top.back().row > 0;
  Table table("lrrl");
  for (const Ranked& ranked : output.top) {
    table.add({batch ? text("row {}", ranked.row) : "", text("{}", ranked.index),
               output.ranks_areas ? text("{:.1f}% of pixels", 100 * ranked.score)
                                  : score_text(ranked.score, output.info),
               ranked.label.value_or("")});
  }
  table.print();
}

void print_result(const RunResult& result, bool with_scores) {
  for (const Input& input : result.inputs) {
    print_line(text("input {} {} from {}", quote(input.name), input.tensor.info(), input.file));
    if (!input.preprocessing.empty()) print_line("  " + input.preprocessing);
  }
  print_line("ran on " + to_text(result.setup));
  for (const OutputSummary& output : result.outputs) {
    print_line(text("output {} {}{}", quote(output.name), output.info,
                    output.file.empty() ? "" : " written to " + output.file));
    if (!with_scores) continue;
    for (const std::string& words : output.strings) print_line("  " + quote(words));
    if (!output.range) continue;
    if (output.top.empty()) {
      print_line(text("  min {:.4g}, mean {:.4g}, max {:.4g}", output.range->min,
                      output.range->mean, output.range->max));
    } else {
      print_scores(output);
    }
  }
}

}  // namespace

void run_command(const ModelArguments& arguments, const RunArguments& run) {
  const Model model = load_model(arguments);
  std::vector<std::string> names = run.tensors;
  if (names.empty()) {
    for (const TensorSpec& spec : model.outputs()) names.push_back(spec.name);
  }
  const std::vector<std::filesystem::path> paths = claim_outputs(model, arguments, run, names);
  RunResult result;
  result.inputs = read_inputs(model, arguments, MissingInputs::ask);

  const bool shows_scores = arguments.json || !run.output_folder || run.labels || run.top;
  std::optional<Labels> labels;
  Metadata own;
  if (run.labels) {
    labels = read_labels(*run.labels);
  } else if (shows_scores && run.tensors.empty()) {
    with_label_advice([&] { own = model.metadata(MetadataPart::outputs); });
  }

  std::vector<Tensor> tensors;
  with_shape_advice(model, arguments, [&] {
    const Session session = make_session(model, arguments, result.inputs);
    const std::vector<Tensor> inputs = tensors_of(result.inputs);
    tensors = run.tensors.empty() ? session.run(inputs) : session.fetch(inputs, run.tensors);
    result.setup = setup_of(session, session.report());
  });
  const int top = run.top.value_or(default_top);
  for (size_t i = 0; i < tensors.size(); ++i) {
    result.outputs.push_back(summarise(names[i], tensors[i], top));
  }
  if (labels) attach_labels(*labels, *run.labels, result.outputs);
  for (size_t i = 0; i < own.outputs.size(); ++i) {
    with_label_advice(
        [&] { attach_own_labels(own.outputs[i], tensors[i], top, result.outputs[i]); });
  }
  save(tensors, paths, result.outputs);

  if (arguments.json) return print(to_json(result));
  print_result(result, shows_scores);
}

}  // namespace ulna::cli
