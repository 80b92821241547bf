#include "records.hpp"

#include "arrays.hpp"
#include "base/enum_names.hpp"

namespace ulna::python {
namespace {

nb::object source_record(const SourceNode& node) {
  return make_record("SourceNode", node.op, node.name);
}

nb::object refusal_record(const PlanReport::Refusal& refusal) {
  return make_record("Refusal", refusal.backend, refusal.reason);
}

nb::object step_record(const PlanReport::Step& step) {
  return make_record("PlanStep", step.op, step.backend, step.kernel,
                     tuple_of(step.sources, source_record), tuple_of(step.inputs),
                     tuple_of(step.outputs), tuple_of(step.refusals, refusal_record),
                     step.multiply_adds);
}

nb::object tensor_record(const PlanReport::NamedTensor& tensor) {
  return make_record("PlanTensor", tensor.name, to_python(tensor.info));
}

nb::object edge_record(const PlanReport::Edge& edge) {
  return make_record("PlanEdge", edge.tensor, edge.from, edge.to, to_string(edge.transfer));
}

nb::object block_record(const PlanReport::Block& block) {
  return make_record("PlanBlock", block.name, block.memory, block.offset, block.bytes, block.first,
                     block.last);
}

nb::object memory_record(const PlanReport::Memory& memory) {
  return make_record("PlanMemory", memory.arena_bytes, memory.lower_bound_bytes,
                     memory.unshared_bytes, tuple_of(memory.blocks, block_record));
}

nb::object metadata_record(const TensorMetadata& metadata) {
  return make_record("TensorMetadata", tuple_of(metadata.mean), tuple_of(metadata.deviation),
                     tuple_of(metadata.labels), metadata.labels_name_values, metadata.sample_rate);
}

nb::object step_time_record(const Profile::Step& step) {
  return make_record("StepTime", to_record(step.event), step.time, step.device_time, step.passes);
}

nb::object node_time_record(const Profile::Node& node) {
  return make_record("NodeTime", source_record(node.source), tuple_of(node.fused, source_record),
                     tuple_of(node.steps), node.time, node.multiply_adds, node.bytes);
}

nb::object operator_time_record(const Profile::Operator& group) {
  return make_record("OperatorTime", group.op, group.nodes, tuple_of(group.steps),
                     tuple_of(group.runs_as), group.time, group.multiply_adds, group.bytes);
}

nb::object planning_record(const Profile::Planning& planning) {
  return make_record("PlanningTime", planning.in_load, planning.in_warm_up, planning.in_each_run,
                     tuple_of(planning.fixed_by));
}

nb::object entry_record(const Comparison::Entry& entry) {
  return make_record("ComparedTensor", entry.tensor, entry.op, entry.backend,
                     tuple_of(entry.sources, source_record), to_record(entry.overall),
                     to_record(entry.own));
}

}  // namespace

nb::object to_record(const TensorSpec& spec) {
  const nb::object shape = spec.has_rank ? nb::object(tuple_of(spec.info.shape)) : nb::none();
  return make_record(
      "TensorSpec", spec.name, shape, to_dtype(spec.info.type), to_python(spec.info.quantization),
      tuple_of(spec.aliases), tuple_of(spec.default_shape), tuple_of(spec.axis_names),
      spec.index < 0 ? nb::none() : nb::cast(spec.index), std::string(name_of(spec.container)),
      spec.is_optional, spec.container < Container::map ? nb::none() : to_dtype(spec.key_type));
}

nb::object to_record(const PlanReport& report) {
  return make_record("PlanReport", tuple_of(report.tensors, tensor_record), tuple_of(report.inputs),
                     tuple_of(report.outputs), tuple_of(report.steps, step_record),
                     tuple_of(report.edges, edge_record), memory_record(report.memory),
                     report.complete, to_dot(report));
}

nb::object to_record(const ProfileEvent& event) {
  return make_record(
      "ProfileEvent", to_string(event.kind), event.name, event.step, event.start, event.duration,
      event.backend, event.kernel, event.origin, tuple_of(event.shape), event.multiply_adds,
      event.tensor, event.bytes, tuple_of(event.sources, source_record),
      tuple_of(event.inputs, [](const TensorInfo& info) { return to_python(info); }));
}

nb::object to_record(const BackendStatus& status) {
  const nb::object library =
      status.library.empty() ? nb::none() : call("pathlib", "Path", status.library.string());
  return make_record("BackendStatus", status.id, status.description, status.unavailable_because,
                     library);
}

nb::object to_record(const Metadata& metadata) {
  return make_record("Metadata", tuple_of(metadata.inputs, metadata_record),
                     tuple_of(metadata.outputs, metadata_record), metadata.properties,
                     metadata.origin);
}

nb::object to_record(const Profile& profile, const std::string& page) {
  // Unlike a name, a page must be valid text to be saved.
  const nb::object html = checked(PyUnicode_DecodeUTF8(page.data(), std::ssize(page), "replace"));
  return make_record("Profile", tuple_of(profile.steps(), step_time_record),
                     tuple_of(profile.nodes(), node_time_record),
                     tuple_of(profile.operators(), operator_time_record),
                     planning_record(profile.planning()), profile.to_trace(), html);
}

nb::object to_record(const Difference& difference) {
  return make_record("Difference", difference.relative, difference.largest, difference.agrees);
}

nb::object to_record(const Comparison& comparison) {
  const nb::object culprit =
      comparison.culprit ? entry_record(comparison.tensors[*comparison.culprit]) : nb::none();
  return make_record("Comparison", comparison.agrees, culprit, to_records(comparison.outputs),
                     tuple_of(comparison.tensors, entry_record));
}

}  // namespace ulna::python
