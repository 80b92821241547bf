#include "formats/onnx/importer.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "formats/onnx/rules.hpp"
#include "formats/onnx/to_program.hpp"

namespace ulna::onnx {
namespace {

Metadata metadata_of(const ModelProto& model) {
  Metadata metadata{.properties = {model.properties.begin(), model.properties.end()},
                    .origin = model.origin};
  metadata.origin["graph_name"] = model.graph->name;
  metadata.origin["graph_doc_string"] = model.graph->doc_string;
  std::erase_if(metadata.origin, [](const auto& field) { return field.second.empty(); });
  return metadata;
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
  program.read_metadata = [metadata = metadata_of(model)](MetadataPart) { return metadata; };
  if (!options.allow_unsupported) refusals.throw_if_any();
  program.unsupported = refusals.lines();

  const auto opset = model.opsets.find("");
  program.format = opset == model.opsets.end() ? "ONNX" : text("ONNX opset {}", opset->second);
  program.defers_dequantization = true;
  return program;
}

std::vector<OperatorSupport> supported_operators() {
  const auto since = [](int opset) { return text("{}-{}", opset, latest_opset); };
  std::vector<OperatorSupport> operators = {
      {"Constant", since(1)},     {"If", since(1)},
      {"Loop", since(1)},         {"Scan", since(8), "In opset 8, without sequence_lens"},
      {"SequenceMap", since(17)},
  };
  for (const Rule& entry : all_rules()) {
    const bool own = entry.name.find(':') == std::string_view::npos;
    const bool classical = entry.name.starts_with("ai.onnx.ml:") && entry.since < latest_ml_opset;
    operators.push_back({std::string(entry.name),
                         own         ? since(entry.since)
                         : classical ? text("{}-{}", entry.since, latest_ml_opset)
                                     : text("{}", entry.since),
                         std::string(entry.limits)});
  }
  std::ranges::sort(operators, {}, &OperatorSupport::name);
  return operators;
}

}  // namespace ulna::onnx
