// Every result as JSON. The library that writes it is slow to compile, so only this file has it.

#include <nlohmann/json.hpp>

#include "results.hpp"

namespace ulna::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr double milliseconds = 1e3;

/// Names in model files need not be UTF-8, but JSON must be.
std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <class Range, class Convert>
Json array_of(const Range& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

template <class Range>
Json array_of(const Range& items) {
  return array_of(items, [](const auto& item) { return Json(item); });
}

Json quantization_json(const Quantization& quantization) {
  if (!quantization) return nullptr;
  return {{"scales", array_of(quantization.scales())},
          {"zero_points", array_of(quantization.zero_points())},
          {"axis", quantization.per_channel() ? Json(quantization.axis()) : Json()}};
}

Json info_json(const TensorInfo& info) {
  return {{"dtype", to_string(info.type)},
          {"shape", array_of(info.shape)},
          {"quantization", quantization_json(info.quantization)}};
}

Json tensor_json(const std::string& name, const TensorInfo& info) {
  Json json{{"name", name}};
  json.update(info_json(info));
  return json;
}

Json specs_json(std::span<const TensorSpec> specs, const std::vector<TensorMetadata>& all) {
  Json list = Json::array();
  for (size_t i = 0; i < specs.size(); ++i) {
    Json& json = list.emplace_back(tensor_json(specs[i].name, specs[i].info));
    if (!specs[i].has_rank) json["shape"] = nullptr;
    json["aliases"] = specs[i].aliases;
    if (!specs[i].axis_names.empty()) json["axis_names"] = specs[i].axis_names;
    if (!is_plain(specs[i])) json["declared_type"] = declared_type(specs[i]);
    if (all[i].sample_rate > 0) json["sample_rate"] = all[i].sample_rate;
    if (!all[i].mean.empty()) json["mean"] = all[i].mean;
    if (!all[i].deviation.empty()) json["std"] = all[i].deviation;
    if (all[i].labels.empty()) continue;
    json["labels"] = all[i].labels;
    json["labels_name_values"] = all[i].labels_name_values;
  }
  return list;
}

Json model_json(const Model& model, const Metadata& metadata) {
  return {{"format", model.format()},
          {"signatures", array_of(model.signatures())},
          {"inputs", specs_json(model.inputs(), metadata.inputs)},
          {"outputs", specs_json(model.outputs(), metadata.outputs)},
          {"properties", metadata.properties},
          {"operators", model.operators()},
          {"tensor_names", model.tensor_names()}};
}

Json source_json(const SourceNode& node) {
  return {{"op", node.op}, {"name", node.name}};
}

Json setup_json(const Setup& setup) {
  Json steps = Json::object();
  for (const auto& [backend, count] : setup.steps_by_backend) steps[backend] = count;
  return {{"backends", steps},
          {"isa", setup.options.isa},
          {"threads", setup.options.threads},
          {"exact", setup.options.exact},
          {"fast_math", setup.options.fast_math}};
}

Json input_json(const Input& input) {
  Json json = tensor_json(input.name, input.tensor.info());
  json["file"] = input.file;
  if (!input.preprocessing.empty()) json["preprocessing"] = input.preprocessing;
  return json;
}

Json ranked_json(const Ranked& ranked) {
  Json json{{"row", ranked.row}, {"index", ranked.index}, {"score", ranked.score}};
  if (ranked.label) json["label"] = *ranked.label;
  return json;
}

Json output_json(const OutputSummary& output) {
  Json json = tensor_json(output.name, output.info);
  if (output.range) {
    json["min"] = output.range->min;
    json["mean"] = output.range->mean;
    json["max"] = output.range->max;
  }
  json["top"] = Json::array();
  json[output.ranks_areas ? "areas" : "top"] = array_of(output.top, ranked_json);
  if (output.info.type == DataType::string) json["strings"] = output.strings;
  if (!output.file.empty()) json["file"] = output.file;
  return json;
}

Json step_json(const PlanReport::Step& step) {
  const auto refusal = [](const PlanReport::Refusal& declined) -> Json {
    return {{"backend", declined.backend}, {"reason", declined.reason}};
  };
  return {{"op", step.op},
          {"backend", step.backend},
          {"kernel", step.kernel},
          {"sources", array_of(step.sources, source_json)},
          {"inputs", step.inputs},
          {"outputs", step.outputs},
          {"multiply_adds", step.multiply_adds},
          {"refusals", array_of(step.refusals, refusal)}};
}

Json edge_json(const PlanReport::Edge& edge) {
  return {{"tensor", edge.tensor},
          {"from", edge.from},
          {"to", edge.to},
          {"transfer", to_string(edge.transfer)}};
}

Json block_json(const PlanReport::Block& block) {
  return {{"name", block.name},   {"memory", block.memory}, {"offset", block.offset},
          {"bytes", block.bytes}, {"first", block.first},   {"last", block.last}};
}

Json plan_json(const PlanReport& plan) {
  const auto tensor = [](const PlanReport::NamedTensor& named) {
    return tensor_json(named.name, named.info);
  };
  const Json memory{{"arena_bytes", plan.memory.arena_bytes},
                    {"lower_bound_bytes", plan.memory.lower_bound_bytes},
                    {"unshared_bytes", plan.memory.unshared_bytes},
                    {"blocks", array_of(plan.memory.blocks, block_json)}};
  return {{"complete", plan.complete},
          {"tensors", array_of(plan.tensors, tensor)},
          {"steps", array_of(plan.steps, step_json)},
          {"edges", array_of(plan.edges, edge_json)},
          {"memory", memory}};
}

Json profiled_step_json(const Profile::Step& step) {
  const ProfileEvent& event = step.event;
  return {{"step", event.step},
          {"op", event.name},
          {"backend", event.backend},
          {"kernel", event.kernel},
          {"origin", event.origin},
          {"sources", array_of(event.sources, source_json)},
          {"inputs", array_of(event.inputs, info_json)},
          {"output", event.tensor},
          {"output_shape", array_of(event.shape)},
          {"multiply_adds", event.multiply_adds},
          {"bytes", event.bytes},
          {"passes", step.passes},
          {"median_ms", step.time * milliseconds},
          {"device_ms", step.device_time * milliseconds},
          {"gmacs_per_second", gmacs_per_second(event.multiply_adds, step.time)}};
}

Json profiled_node_json(const Profile::Node& node) {
  Json json = source_json(node.source);
  json.update({{"fused", array_of(node.fused, source_json)},
               {"steps", node.steps},
               {"multiply_adds", node.multiply_adds},
               {"bytes", node.bytes},
               {"median_ms", node.time * milliseconds}});
  return json;
}

Json profiled_operator_json(const Profile::Operator& group) {
  return {{"op", group.op},
          {"nodes", group.nodes},
          {"steps", group.steps},
          {"runs_as", group.runs_as},
          {"multiply_adds", group.multiply_adds},
          {"bytes", group.bytes},
          {"median_ms", group.time * milliseconds}};
}

Json planning_json(const Profile::Planning& planning) {
  return {{"in_load_ms", planning.in_load * milliseconds},
          {"in_warm_up_ms", planning.in_warm_up * milliseconds},
          {"in_each_run_ms", planning.in_each_run * milliseconds},
          {"fixed_by", planning.fixed_by}};
}

Json timings_json(const Timings& timings) {
  Json json = setup_json(timings.setup);
  json["runs"] = timings.runs;
  json["total_ms"] = timings.total * milliseconds;
  json["planning"] = planning_json(timings.planning);
  json["operators"] = array_of(timings.operators, profiled_operator_json);
  json["steps"] = array_of(timings.steps, profiled_step_json);
  json["nodes"] = array_of(timings.nodes, profiled_node_json);
  return json;
}

/// JSON has no infinity, so that becomes null.
Json difference_json(const Difference& difference) {
  return {{"relative", difference.relative},
          {"largest", difference.largest},
          {"agrees", difference.agrees}};
}

Json entry_json(const Comparison::Entry& entry) {
  return {{"tensor", entry.tensor},
          {"op", entry.op},
          {"backend", entry.backend},
          {"sources", array_of(entry.sources, source_json)},
          {"overall", difference_json(entry.overall)},
          {"own", difference_json(entry.own)}};
}

Json output_difference_json(const std::string& name, const Difference& difference) {
  Json json{{"name", name}};
  json.update(difference_json(difference));
  return json;
}

Json backend_json(const BackendStatus& status) {
  return {{"id", status.id},
          {"description", status.description},
          {"available", status.unavailable_because.empty()},
          {"unavailable_because", status.unavailable_because},
          {"library", status.library.empty() ? Json() : Json(status.library.string())}};
}

}  // namespace

std::string to_json(const RunResult& result) {
  Json json = setup_json(result.setup);
  json["inputs"] = array_of(result.inputs, input_json);
  json["outputs"] = array_of(result.outputs, output_json);
  return dump(json);
}

std::string to_json(const Bundle& bundle) {
  return dump({{"members", bundle.members}});
}

std::string to_json(const Inspection& inspection) {
  Json json = model_json(inspection.model, inspection.metadata);
  json["unsupported"] = inspection.problems;
  if (inspection.needs_shapes) {
    json["needs_shapes"] = *inspection.needs_shapes;
  } else if (inspection.problems.empty()) {
    json.update(setup_json(inspection.setup));
    json.update(plan_json(inspection.plan));
  }
  return dump(json);
}

std::string to_json(const LanguageInspection& inspection) {
  const Generator& generator = inspection.generator;
  Json json = model_json(generator.model(), generator.model().metadata());
  json["context_length"] = generator.context_length();
  json["vocabulary_size"] = generator.vocabulary_size();
  json["end_tokens"] = array_of(generator.end_tokens());
  for (const auto& phase : inspection.phases) {
    (json[phase.name] = setup_json(phase.result.setup)).update(plan_json(phase.result.plan));
  }
  return dump(json);
}

std::string to_json(const Conversion& conversion) {
  const auto tensors = [](std::span<const TensorSpec> written,
                          std::span<const TensorSpec> original) {
    Json list = Json::array();
    for (size_t i = 0; i < written.size(); ++i) {
      TensorInfo info = written[i].info;
      info.quantization = original[i].info.quantization;
      list.push_back(tensor_json(written[i].name, info));
    }
    return list;
  };
  const Model& written = conversion.written;
  return dump({{"file", conversion.file},
               {"format", written.format()},
               {"bytes", conversion.bytes},
               {"operators", written.operators()},
               {"inputs", tensors(written.inputs(), conversion.original.inputs())},
               {"outputs", tensors(written.outputs(), conversion.original.outputs())}});
}

std::string file_json(const std::string& file) {
  return dump(Json::object({{"file", file}}));
}

std::string to_json(const Benchmark& benchmark) {
  Json json = setup_json(benchmark.setup);
  json["runs"] = benchmark.runs;
  json["load_ms"] = benchmark.load * milliseconds;
  json["first_run_ms"] = benchmark.first_run * milliseconds;
  json["min_ms"] = benchmark.min * milliseconds;
  json["median_ms"] = benchmark.median * milliseconds;
  json["p99_ms"] = benchmark.p99 * milliseconds;
  json["peak_memory_bytes"] = benchmark.peak_memory_bytes;
  return dump(json);
}

std::string to_json(const LanguageBenchmark& benchmark) {
  const auto speed = [](const LanguageBenchmark::Speed& phase) -> Json {
    return {{"tokens", phase.tokens},
            {"min_ms", phase.min * milliseconds},
            {"median_ms", phase.median * milliseconds},
            {"tokens_per_second", phase.tokens_per_second()}};
  };
  Json json = setup_json(benchmark.setup);
  json["runs"] = benchmark.runs;
  json["load_ms"] = benchmark.load * milliseconds;
  json["first_run_ms"] = benchmark.first_run * milliseconds;
  json["prompt"] = speed(benchmark.prompt);
  json["decode"] = speed(benchmark.decode);
  json["peak_memory_bytes"] = benchmark.peak_memory_bytes;
  return dump(json);
}

std::string to_json(const Timings& timings) {
  return dump(timings_json(timings));
}

std::string to_json(const std::vector<InPhase<Timings>>& phases) {
  Json json = Json::object();
  for (const auto& phase : phases) json[phase.name] = timings_json(phase.result);
  return dump(json);
}

std::string to_json(const Findings& findings) {
  Json json{{"agrees", findings.agrees()}};
  if (const std::optional<Comparison>& comparison = findings.comparison) {
    json["culprit"] =
        comparison->culprit ? entry_json(comparison->tensors[*comparison->culprit]) : Json();
    json["written"] = findings.written;
    json["outputs"] = Json::array();
    for (size_t i = 0; i < comparison->outputs.size(); ++i) {
      json["outputs"].push_back(
          output_difference_json(findings.model.outputs()[i].name, comparison->outputs[i]));
    }
    json["tensors"] = array_of(comparison->tensors, entry_json);
  }
  for (const auto& [name, file, difference] : findings.expectations) {
    json["expected"].emplace_back(output_difference_json(name, difference))["file"] = file;
  }
  return dump(json);
}

std::string to_json(const std::vector<BackendStatus>& backends) {
  return dump(
      {{"backends", array_of(backends, backend_json)}, {"instruction_sets", instruction_sets()}});
}

}  // namespace ulna::cli
