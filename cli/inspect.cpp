// `ulna inspect` and `ulna backends`.

#include <algorithm>
#include <array>
#include <map>

#include "base/fail.hpp"
#include "language.hpp"
#include "results.hpp"
#include "terminal.hpp"

namespace ulna::cli {
namespace {

/// A longer plan is summarised, unless the user asks for all of it.
constexpr size_t most_listed_steps = 150;
constexpr size_t most_listed_edges = 10;

void print_heading(std::string_view heading) {
  print_line();
  print_line(heading);
}

std::string metadata_text(const TensorMetadata& metadata) {
  std::vector<std::string> parts;
  if (!metadata.mean.empty()) parts.push_back("mean " + join(metadata.mean, ","));
  if (!metadata.deviation.empty()) parts.push_back("std " + join(metadata.deviation, ","));
  if (metadata.sample_rate > 0) parts.push_back(text("{} Hz", metadata.sample_rate));
  if (const auto& labels = metadata.labels; !labels.empty()) {
    parts.push_back(text("{}, from {} to {}", counted(labels.size(), "label"),
                         quote(labels.front()), quote(labels.back())));
  }
  return join(parts);
}

void print_specs(std::string_view heading, std::span<const TensorSpec> specs,
                 const std::vector<TensorMetadata>& metadata) {
  print_heading(heading);
  Table table("lllll");
  for (size_t i = 0; i < specs.size(); ++i) {
    const TensorSpec& spec = specs[i];
    table.add({spec.name, declared_type(spec), to_text(spec.info.quantization),
               metadata_text(metadata[i]),
               spec.aliases.empty() ? "" : "also " + join(spec.aliases)});
  }
  table.print();
}

void print_model(const std::string& path, const Model& model, const Metadata& metadata) {
  print_line(text("{}: {}", path, model.format()));
  if (!model.signatures().empty()) print_line("Signatures: " + join(model.signatures()));
  print_specs("Inputs", model.inputs(), metadata.inputs);
  print_specs("Outputs", model.outputs(), metadata.outputs);
  if (!metadata.properties.empty()) {
    constexpr size_t most_shown = 60;
    print_heading("Properties");
    Table properties("ll");
    for (const auto& [key, value] : metadata.properties)
      properties.add(
          {key, value.size() <= most_shown ? quote(value) : bytes_text(value.size()) + " of text"});
    properties.print();
  }
  print_heading("Operators");
  Table table("rl");
  for (const auto& [name, count] : model.operators()) table.add({text("{}", count), name});
  table.print();
}

std::string refusals_text(const PlanReport::Step& step) {
  std::vector<std::string> refusals;
  refusals.reserve(step.refusals.size());
  for (const auto& [backend, reason] : step.refusals) {
    refusals.push_back(text("{} declined: {}", backend, reason));
  }
  return join(refusals, "; ");
}

void print_steps(const PlanReport& plan) {
  Table table("rllllll");
  table.add({"#", "operator", "back end", "kernel", "output", "from"});
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const PlanReport::Step& step = plan.steps[i];
    std::vector<TensorInfo> outputs;
    outputs.reserve(step.outputs.size());
    for (const int tensor : step.outputs) outputs.push_back(plan.tensors[tensor].info);
    table.add({text("{}", i), step.op, step.backend, step.kernel, join(outputs),
               to_text(step.sources), refusals_text(step)});
  }
  table.print();
}

void print_kinds_of_step(const PlanReport& plan) {
  std::map<std::array<std::string, 4>, int> counts;
  for (const PlanReport::Step& step : plan.steps)
    ++counts[{step.op, step.backend, step.kernel, refusals_text(step)}];
  Table table("rllll");
  table.add({"steps", "operator", "back end", "kernel"});
  for (const auto& [kind, count] : counts)
    table.add({text("{}", count), kind[0], kind[1], kind[2], kind[3]});
  table.print();
  print_line("  Give --steps to list them all.");
}

void print_edges(const PlanReport& plan, bool all) {
  if (plan.edges.empty()) return;
  print_heading("Edges between back ends");
  Table table("llll");
  const size_t shown = all ? plan.edges.size() : std::min(plan.edges.size(), most_listed_edges);
  for (const PlanReport::Edge& edge : std::span(plan.edges).first(shown)) {
    const PlanReport::NamedTensor& tensor = plan.tensors[edge.tensor];
    table.add({text("{} -> {}", edge.from, edge.to), to_string(edge.transfer),
               to_string(tensor.info), tensor.name});
  }
  table.print();
  if (shown < plan.edges.size()) print_line(text("  and {} more", plan.edges.size() - shown));
}

void print_memory(const PlanReport::Memory& memory) {
  print_heading("Memory");
  Table table("lrl");
  table.add({"arena", bytes_text(memory.arena_bytes), counted(memory.blocks.size(), "block")});
  table.add({"peak of live bytes", bytes_text(memory.lower_bound_bytes)});
  table.add({"without sharing", bytes_text(memory.unshared_bytes)});
  table.print();
}

void print_plan(const Setup& setup, const PlanReport& plan, bool all_steps) {
  const bool lists_all = all_steps || plan.steps.size() <= most_listed_steps;
  print_heading("Steps on " + to_text(setup));
  lists_all ? print_steps(plan) : print_kinds_of_step(plan);
  if (!plan.complete) print_line("  Further steps are planned as a run's values become known.");
  print_edges(plan, lists_all);
  print_memory(plan.memory);
}

void print_inspection(const std::string& path, const Inspection& inspection, bool all_steps) {
  print_model(path, inspection.model, inspection.metadata);
  if (!inspection.problems.empty()) {
    print_heading("Unsupported");
    for (const std::string& problem : inspection.problems) print_line("  " + problem);
    return;
  }
  if (inspection.needs_shapes) return print_heading("No plan: " + *inspection.needs_shapes);
  print_plan(inspection.setup, inspection.plan, all_steps);
}

/// A model that can't be run is still worth describing, so a refusal becomes part of the result.
Inspection inspect(const ModelArguments& arguments) {
  Inspection inspection{.model = load_model(arguments, /*allow_unsupported=*/true)};
  const Model& model = inspection.model;
  try {
    inspection.metadata = model.metadata();
  } catch (const Error& error) {
    inspection.metadata_error = error;
    inspection.metadata.inputs.resize(model.inputs().size());
    inspection.metadata.outputs.resize(model.outputs().size());
  }
  inspection.problems.assign(model.unsupported().begin(), model.unsupported().end());
  if (!inspection.problems.empty()) return inspection;
  try {
    Options options = resolved_options(model, arguments);
    options.prepare = false;
    const Session session(model, std::move(options));
    inspection.plan = session.report();
    inspection.setup = setup_of(session, inspection.plan);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported && error.kind() != ErrorKind::invalid_model) throw;
    inspection.needs_shapes = ask_for_shapes(model, arguments, error);
    if (!inspection.needs_shapes) inspection.problems.emplace_back(error.what());
  }
  return inspection;
}

void print_bundle(const std::string& path, const Bundle& bundle) {
  print_line(text("{}: a bundle of {}; choose one with --member", path,
                  counted(bundle.members.size(), "model")));
  for (const std::string& member : bundle.members) print_line("  " + member);
}

void print_language_model(const std::string& path, const LanguageInspection& inspection,
                          bool all_steps) {
  const Generator& generator = inspection.generator;
  print_model(path, generator.model(), generator.model().metadata());
  print_heading("Generation");
  Table table("ll");
  table.add({"context length", counted(generator.context_length(), "token")});
  table.add({"vocabulary", counted(generator.vocabulary_size(), "token")});
  table.add({"end tokens", generator.end_tokens().empty() ? "none" : join(generator.end_tokens())});
  table.print();
  for (const auto& [name, work, planned] : inspection.phases) {
    print_heading(text("== {}: {} ==", name, work));
    print_plan(planned.setup, planned.plan, all_steps);
  }
}

void inspect_language_model(const ModelArguments& arguments, const InspectArguments& wanted) {
  Rehearsal rehearsal(arguments);
  LanguageInspection inspection{rehearsal.generator()};
  rehearsal.for_each_phase([&](const Phase& phase) {
    const PlanReport plan = phase.session.report();
    inspection.phases.push_back({phase.name, phase.work, {setup_of(phase.session, plan), plan}});
  });
  if (arguments.json) return print(to_json(inspection));
  if (wanted.dot) return print(to_dot(inspection.phases.back().result.plan));
  print_language_model(arguments.path, inspection, wanted.all_steps);
}

}  // namespace

Setup setup_of(const Session& session, const PlanReport& plan) {
  Setup setup{.options = session.options()};
  for (const std::string& backend : setup.options.backends) {
    const auto steps = std::ranges::count(plan.steps, backend, &PlanReport::Step::backend);
    if (steps > 0) setup.steps_by_backend.emplace_back(backend, steps);
  }
  return setup;
}

std::string to_text(const Quantization& quantization) {
  if (!quantization) return "";
  if (quantization.per_channel()) return text("quantised along axis {}", quantization.axis());
  return text("scale {}, zero point {}", quantization.scale(), quantization.zero_point());
}

std::string to_text(const Setup& setup) {
  std::vector<std::string> parts;
  for (const auto& [backend, steps] : setup.steps_by_backend) {
    const std::string isa = backend == "cpu" ? ", " + setup.options.isa : "";
    parts.push_back(text("{} ({}{})", backend, counted(steps, "step"), isa));
  }
  parts.push_back(counted(setup.options.threads, "thread"));
  if (setup.options.exact) parts.emplace_back("exact");
  if (setup.options.fast_math) parts.emplace_back("fast math");
  return join(parts);
}

std::string to_text(const std::vector<SourceNode>& sources) {
  constexpr size_t most_shown = 4;
  std::vector<std::string> ops;
  for (const SourceNode& node : std::span(sources).first(std::min(most_shown, sources.size()))) {
    ops.push_back(node.op);
  }
  if (sources.size() > most_shown) ops.push_back(text("{} more", sources.size() - most_shown));
  return join(ops, " + ");
}

void inspect_command(const ModelArguments& arguments, const InspectArguments& wanted) {
  if (is_language_model(arguments)) return inspect_language_model(arguments, wanted);
  if (arguments.load.member.empty()) {
    const Bundle bundle{bundled_models(arguments.path)};
    if (bundle.members.size() > 1 && !wanted.dot)
      return arguments.json ? print(to_json(bundle)) : print_bundle(arguments.path, bundle);
  }
  const Inspection inspection = inspect(arguments);
  if (arguments.json) {
    print(to_json(inspection));
  } else if (!wanted.dot) {
    print_inspection(arguments.path, inspection, wanted.all_steps);
  } else if (inspection.needs_shapes) {
    throw Error(ErrorKind::invalid_argument, *inspection.needs_shapes);
  } else if (inspection.problems.empty()) {
    print(to_dot(inspection.plan));
  }
  check_supported(inspection.problems.empty(), "{} can't be run:\n  {}", arguments.path,
                  join(inspection.problems, "\n  "));
  if (inspection.metadata_error && !wanted.dot) throw Error(*inspection.metadata_error);
}

void backends_command(const Options& options, bool json) {
  const std::vector<BackendStatus> backends = list_backends(options.backend_paths);
  if (json) return print(to_json(backends));
  print_line("Back ends");
  Table table("lll");
  for (const BackendStatus& status : backends) {
    const bool available = status.unavailable_because.empty();
    table.add({status.id,
               available ? status.description : "unavailable: " + status.unavailable_because,
               status.library.string()});
  }
  table.print();
  print_heading("Instruction sets, the default first: " + join(instruction_sets()));
}

}  // namespace ulna::cli
