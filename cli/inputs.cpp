#include "inputs.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "files/file.hpp"
#include "files/npy.hpp"
#include "files/numbers.hpp"
#include "files/sound.hpp"
#include "os/process.hpp"
#include "terminal.hpp"

namespace ulna::cli {
namespace {

/// Wide integers are nearly always indices or masks, for which 0 and 1 are valid.
Tensor random_tensor(const TensorSpec& spec, std::mt19937& engine) {
  const DataType type = spec.info.type;
  if (!is_core_type(type)) return {type, spec.default_shape};
  const bool narrow_integer = is_integer(type) && size_of(type) <= 2;
  const double low = is_float(type) ? -1 : narrow_integer ? lowest_value(type) : 0;
  const double high = is_float(type) ? 1 : narrow_integer ? highest_value(type) + 1 : 2;
  std::uniform_real_distribution<double> distribution(low, high);

  Tensor tensor(type, spec.default_shape);
  for (size_t i = 0; i < tensor.size(); ++i) {
    const double drawn = distribution(engine);
    const double value = is_float(type) ? drawn : std::floor(drawn);
    store_elements(type, std::span(&value, 1), &tensor.mutable_bytes()[i * size_of(type)]);
  }
  return tensor;
}

/// A string for each line, along the input's one free or long axis.
Tensor read_lines(std::string_view content, const TensorSpec& spec) {
  if (content.starts_with("\xEF\xBB\xBF")) content.remove_prefix(3);
  std::vector<std::string_view> lines;
  while (!content.empty()) {
    const size_t end = std::min(content.find_first_of("\r\n"), content.size());
    lines.push_back(content.substr(0, end));
    content.remove_prefix(
        std::min(end + (content.substr(end).starts_with("\r\n") ? 2 : 1), content.size()));
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  Shape shape = spec.has_rank ? spec.default_shape : Shape{1};
  const auto free = std::ranges::find(spec.info.shape, free_extent) - spec.info.shape.begin();
  if ((!spec.has_rank || free < shape.rank()) && shape.elements() > 0)
    shape[static_cast<int>(free)] = std::ssize(lines) / shape.elements();
  check_argument(shape.elements() == std::ssize(lines),
                 "it has {}, which don't fill input {}; give a string on each line",
                 counted(lines.size(), "line"), describe(spec));
  return {shape, lines};
}

/// A file's kind comes from its content, not its extension.
Input read_input(const std::string& file, const TensorSpec& spec, const ModelArguments& arguments,
                 ChannelOrder usual_order, FunctionRef<TensorMetadata()> metadata) {
  const std::string content = read_file(file);
  try {
    if (is_npy(content)) return {spec.name, parse_npy(content), file, ""};
    if (spec.info.type == DataType::string) return {spec.name, read_lines(content, spec), file, ""};
    check_argument(is_core_type(spec.info.type), "input {} needs a .npy file", describe(spec));
    if (is_sound(content)) {
      std::optional<int> rate = arguments.sample_rate;
      if (const uint32_t own = rate ? 0 : metadata().sample_rate; own > 0 && own <= INT32_MAX)
        rate = own;
      auto [tensor, preprocessing] = sound_to_tensor(content, spec, rate);
      return {spec.name, std::move(tensor), file, std::move(preprocessing), true};
    }
    if (image_format(content).empty()) return {spec.name, parse_numbers(content, spec), file, ""};
    auto [tensor, preprocessing] =
        image_to_tensor(content, spec, arguments.image, usual_order, metadata);
    return {spec.name, std::move(tensor), file, std::move(preprocessing)};
  } catch (const Error& error) {
    rethrow_at(file, error);
  }
}

/// Frameworks often state these for pixels of 0 to 1. No set of images is so close to black.
void check_scaling(const PixelScaling& scaling) {
  std::vector<double> values = scaling.mean;
  values.insert(values.end(), scaling.deviation.begin(), scaling.deviation.end());
  const auto is_fraction = [](double value) { return value > 0 && value < 1; };
  if (std::ranges::any_of(values, is_fraction) && std::ranges::max(values) <= 1) {
    throw UsageError(
        "--mean and --std apply to pixels of 0 to 255, and these are for 0 to 1; multiply both by "
        "255");
  }
}

void check_image_options(const ImageOptions& options, const std::vector<Input>& inputs) {
  const auto is_image = [](const Input& input) {
    return !input.preprocessing.empty() && !input.is_sound;
  };
  const bool given = options.scaling || options.background || options.crop;
  if (given && std::ranges::none_of(inputs, is_image)) {
    throw UsageError(
        "--pixels, --mean, --std, --background and --crop apply to images, and no input is one");
  }
  if (options.scaling) check_scaling(*options.scaling);
}

}  // namespace

void claim_dumps(const Options& options, Destinations& destinations) {
  const auto tosa = options.backend_options.find("tosa");
  if (tosa == options.backend_options.end()) return;
  const auto folder = tosa->second.find("dump");
  if (folder == tosa->second.end() || folder->second.empty()) return;
  for (const auto& path : numbered_files(folder->second, "partition_", ".tosa")) {
    destinations.claim(path, FileKind::tosa_model);
  }
}

void warn_of_broken_plugins(const Options& options) {
  // Listing back ends starts their drivers, which most runs don't need.
  if (options.backend_paths.empty() && environment_variable("ULNA_BACKEND_PATH").empty()) return;
  for (const BackendStatus& status : list_backends(options.backend_paths)) {
    if (status.id.empty()) complain("warning: " + status.unavailable_because);
  }
}

Model load_model(const ModelArguments& arguments, bool allow_unsupported) {
  warn_of_broken_plugins(arguments.options);
  LoadOptions options = arguments.load;
  options.allow_unsupported = allow_unsupported;
  Model model = Model::load(arguments.path, options);
  Destinations destinations = destinations_of(model, arguments);
  claim_dumps(arguments.options, destinations);
  return model;
}

Destinations destinations_of(const Model& model, const ModelArguments& arguments,
                             const std::vector<std::optional<std::string>>& other_files) {
  Destinations destinations;
  for (const auto& path : model.files()) destinations.protect(path);
  for (const auto& path : arguments.options.backend_paths) destinations.protect(path);
  for (const auto& files : {Ports::inputs(model).assign(arguments.inputs), other_files}) {
    for (const std::optional<std::string>& file : files) {
      if (file) destinations.protect(*file);
    }
  }
  return destinations;
}

Options resolved_options(const Model& model, const ModelArguments& arguments) {
  Options options = arguments.options;
  options.shapes.clear();
  for (const auto& [name, shape] : arguments.options.shapes) {
    if (name.empty() && model.inputs().size() != 1) {
      throw UsageError(
          text("--shape needs the input's name, as in NAME=1,3,224,224; the model has {}",
               Ports::inputs(model).describe_all()));
    }
    const std::optional<size_t> input = name.empty() ? 0 : Ports::inputs(model).find(name);
    if (!input) Ports::inputs(model).fail_unknown(name);
    options.shapes[model.inputs()[*input].name] = shape;
  }
  return options;
}

std::vector<Input> read_inputs(const Model& model, const ModelArguments& arguments,
                               MissingInputs missing) {
  const std::vector<std::optional<std::string>> files =
      Ports::inputs(model).assign(arguments.inputs);
  std::vector<std::string> absent;
  for (size_t i = 0; i < files.size(); ++i) {
    if (!files[i]) absent.push_back(describe(model.inputs()[i]));
  }
  if (!absent.empty() && missing == MissingInputs::ask) {
    throw UsageError(
        text("give a file for input {}: .npy, text, an image or a recording, as FILE or NAME=FILE",
             join(absent)));
  }

  const Options options = resolved_options(model, arguments);
  const ChannelOrder usual_order =
      model.format().find("ONNX") != std::string::npos ? ChannelOrder::first : ChannelOrder::last;
  std::mt19937 engine;
  std::vector<Input> inputs;
  for (size_t i = 0; i < files.size(); ++i) {
    TensorSpec spec = model.inputs()[i];
    const auto shape = options.shapes.find(spec.name);
    if (shape != options.shapes.end()) {
      spec.info.shape = spec.default_shape = shape->second;
      spec.has_rank = true;
    }
    const auto metadata = [&] { return model.metadata(MetadataPart::inputs).inputs[i]; };
    inputs.push_back(files[i] ? read_input(*files[i], spec, arguments, usual_order, metadata)
                              : Input{spec.name, random_tensor(spec, engine), "", ""});
    const Shape& found = inputs.back().tensor.shape();
    check_argument(shape == options.shapes.end() || shape->second == found,
                   "{}: its shape is {}, but --shape gives {} for input {}", inputs.back().file,
                   found, spec.info.shape, quote(spec.name));
  }
  check_image_options(arguments.image, inputs);
  if (arguments.sample_rate && std::ranges::none_of(inputs, &Input::is_sound))
    throw UsageError("--sample-rate applies to recordings, and no input is one");
  return inputs;
}

Session make_session(const Model& model, const ModelArguments& arguments,
                     const std::vector<Input>& inputs) {
  Options options = resolved_options(model, arguments);
  // Only --shape may change a fixed extent, so a file of the wrong shape is still refused.
  const auto fits = [](int64_t declared, int64_t given) {
    return declared == free_extent || declared == given;
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec& spec = model.inputs()[i];
    const Shape& shape = inputs[i].tensor.shape();
    if (!spec.has_rank || std::ranges::equal(spec.info.shape, shape, fits))
      options.shapes[spec.name] = shape;
  }
  return Session(model, std::move(options));
}

std::optional<std::string> ask_for_shapes(const Model& model, const ModelArguments& arguments,
                                          const Error& error) {
  if (error.kind() != ErrorKind::invalid_model) return std::nullopt;
  const Options options = resolved_options(model, arguments);
  std::vector<std::string> unsettled;
  for (const TensorSpec& spec : model.inputs()) {
    // A batch of one always works.
    const Shape& shape = spec.info.shape;
    const bool free = shape.rank() > 1 ? std::count(shape.begin() + 1, shape.end(), free_extent) > 0
                                       : !spec.has_rank || shape.back() == free_extent;
    if (free && !options.shapes.contains(spec.name)) unsettled.push_back(describe(spec));
  }
  if (unsettled.empty()) return std::nullopt;
  return text("{}; give extents that the model accepts for {}, with --shape NAME=...", error.what(),
              join(unsettled));
}

void with_shape_advice(const Model& model, const ModelArguments& arguments,
                       FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    const std::optional<std::string> advice = ask_for_shapes(model, arguments, error);
    if (advice) throw Error(ErrorKind::invalid_argument, *advice);
    throw;
  }
}

std::vector<Tensor> tensors_of(const std::vector<Input>& inputs) {
  std::vector<Tensor> tensors(inputs.size());
  std::ranges::transform(inputs, tensors.begin(), &Input::tensor);
  return tensors;
}

}  // namespace ulna::cli
