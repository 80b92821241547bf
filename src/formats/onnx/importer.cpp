#include "formats/onnx/importer.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "formats/onnx/rules.hpp"
#include "formats/onnx/to_program.hpp"

namespace ulna::onnx {
namespace {

TensorSpec spec_of(const ValueInfoProto& value, bool is_input) {
  check_supported(value.container.empty(), "{} type", value.container);
  TensorSpec spec{.name = std::string(value.name), .has_rank = value.shape.has_value()};
  check_model(!is_input || value.type != ElementType::undefined, "input {:?} has no type",
              value.name);
  if (value.type != ElementType::undefined) spec.info.type = data_type(value.type);
  if (value.shape) spec.info.shape = Shape(*value.shape);
  spec.default_shape = spec.info.shape;
  std::ranges::replace(spec.default_shape, free_extent, 1);
  return spec;
}

void add_spec(const ValueInfoProto& value, bool is_input, std::vector<TensorSpec>& specs,
              Refusals& refusals) {
  try {
    specs.push_back(spec_of(value, is_input));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    refusals.add(text("{} {}", is_input ? "input" : "output", quote(value.name)), error.what());
  }
}

}  // namespace

bool recognises(std::span<const std::byte> bytes) {
  return starts_like_model(bytes);
}

Program import_model(const std::shared_ptr<const ModelFile>& file, const LoadOptions& options) {
  check_argument(options.signature.empty(), "ONNX models have no signatures, so {} can't be run",
                 quote(options.signature));
  const ModelProto model = parse_model(file->bytes());
  check_model(model.graph && !model.opsets.empty(),
              "it has no {}, so it is truncated, or is not an ONNX model",
              model.graph ? "opset" : "graph");
  check_model(!model.graph->outputs.empty(), "its graph has no outputs");

  Refusals refusals;
  Program program = to_program(model, file, options, refusals);
  for (const ValueInfoProto* input : free_inputs(*model.graph)) {
    add_spec(*input, true, program.input_specs, refusals);
    program.input_axis_names.emplace_back(input->axis_names.begin(), input->axis_names.end());
  }
  for (const ValueInfoProto& output : model.graph->outputs) {
    add_spec(output, false, program.output_specs, refusals);
  }
  if (!options.allow_unsupported) refusals.throw_if_any();
  program.unsupported = refusals.lines();

  const auto opset = model.opsets.find("");
  program.format = opset == model.opsets.end() ? "ONNX" : text("ONNX opset {}", opset->second);
  return program;
}

std::vector<OperatorSupport> supported_operators() {
  const auto since = [](int opset) { return text("{}-{}", opset, latest_opset); };
  std::vector<OperatorSupport> operators = {
      {"Constant", since(1)},
      {"If", since(1)},
      {"Loop", since(1)},
      {"Scan", since(8), "In opset 8, without sequence_lens"},
  };
  for (const Rule& entry : all_rules()) {
    const bool own = entry.name.find(':') == std::string_view::npos;
    operators.push_back({std::string(entry.name),
                         own ? since(entry.since) : text("{}", entry.since),
                         std::string(entry.limits)});
  }
  std::ranges::sort(operators, {}, &OperatorSupport::name);
  return operators;
}

}  // namespace ulna::onnx
