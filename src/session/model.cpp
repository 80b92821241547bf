#include <unordered_set>

#include <ulna/model.hpp>

#include "base/checksum.hpp"
#include "base/fail.hpp"
#include "program/whole_graph.hpp"
#include "session/arguments.hpp"
#include "session/call.hpp"
#include "session/model_access.hpp"

namespace ulna {
namespace {

/// The first to have a name keeps it. Others get a numbered one that the file doesn't use.
void make_names_unique(std::vector<TensorSpec>& specs, std::string_view role) {
  std::unordered_set<std::string> taken;
  std::vector<size_t> to_rename;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (specs[i].name.empty() || !taken.insert(specs[i].name).second) to_rename.push_back(i);
  }
  for (const size_t i : to_rename) {
    std::string& name = specs[i].name;
    name = text("{}_{}", name.empty() ? role : name, i);
    while (!taken.insert(name).second) name += '_';
  }
}

/// External data that is still external.
std::vector<const ModelFile*> files_beside(const Model& model) {
  std::vector<const ModelFile*> files;
  for (const auto& [name, file] : ModelAccess::code(model).program.data_files) {
    if (!file->is_part()) files.push_back(file.get());
  }
  return files;
}

}  // namespace

Model ModelAccess::make(std::string name, Program program, ModelOrigin origin) {
  if (!program.unsupported.empty()) {
    // Such a program is never run, and may have gaps.
    program.instructions.clear();
    program.inputs.clear();
    program.outputs.clear();
  } else if (program.inputs.size() != program.input_specs.size() ||
             program.outputs.size() != program.output_specs.size()) {
    fail(ErrorKind::internal, "an input or output has no description");
  }
  make_names_unique(program.input_specs, "input");
  make_names_unique(program.output_specs, "output");
  return Model(std::make_shared<const Model::State>(
      Model::State{std::move(name), Traceable(std::move(program)), std::move(origin)}));
}

Model ModelAccess::resized(const Model& model, Options& options) {
  const Traceable& own = code(model);
  if (!own.program.resizes_inputs) return model;
  std::vector<TensorSpec> specs = own.program.input_specs;
  std::vector<bool> is_given(specs.size());
  bool changes = options.free_shapes;
  for (const auto& [name, shape] : options.shapes) {
    const size_t index = find_input(specs, name);
    is_given[index] = true;
    TensorSpec& spec = specs[index];
    if (shape.rank() != spec.info.shape.rank()) continue;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      int64_t& extent = spec.info.shape[axis];
      if (extent == free_extent || extent == shape[axis] || shape[axis] < 0) continue;
      extent = spec.default_shape[axis] = shape[axis];
      changes = true;
    }
  }
  if (!changes) return model;

  Program program = own.program;
  program.names = *own.names;
  const auto set_free = [&](TensorSpec& spec) {
    std::ranges::fill(spec.info.shape, free_extent);
    spec.has_rank &= !options.free_shapes;
  };
  for (size_t i = 0; options.free_shapes && i < specs.size(); ++i) {
    if (!is_given[i] && has_fixed_shape(specs[i]))
      options.shapes[specs[i].name] = specs[i].info.shape;
    set_free(specs[i]);
  }
  program.input_specs = std::move(specs);
  std::ranges::for_each(program.output_specs, set_free);
  return with_program(model, std::move(program));
}

void ModelAccess::check_runnable(const Model& model) {
  check_supported(model.unsupported().empty(), "{}: Ulna doesn't support {}", name(model),
                  join(model.unsupported(), "; "));
}

CacheFolder ModelAccess::cache(const Model& model) {
  const std::shared_ptr<const ModelFile>& file = origin(model).file;
  if (!file || !file->cache()) return CacheFolder();
  CacheFolder folder = file->cache();
  for (const ModelFile* data : files_beside(model)) {
    std::error_code gone;
    const std::filesystem::perms mode = std::filesystem::status(data->path(), gone).permissions();
    folder = folder.as_private_as(gone ? std::filesystem::perms::none : mode);
  }
  return folder;
}

Model::Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const std::string& Model::format() const noexcept {
  return state_->code.program.format;
}

std::span<const TensorSpec> Model::inputs() const noexcept {
  return state_->code.program.input_specs;
}

std::span<const TensorSpec> Model::outputs() const noexcept {
  return state_->code.program.output_specs;
}

std::vector<TensorSpec> Model::tensors() const {
  const auto& list = state_->code.program.list_tensors;
  return list ? list() : std::vector<TensorSpec>();
}

std::optional<std::vector<TensorInfo>> Model::describe_outputs(
    const std::map<std::string, Shape>& shapes) const {
  ModelAccess::check_runnable(*this);
  return call_on(state_->name, {}, [&](const Context& context) {
    Options options{.shapes = shapes};
    const Model sized = ModelAccess::resized(*this, options);
    return whole_outputs(context, sized.state_->code,
                         choose_shapes(sized.inputs(), options).shapes);
  });
}

std::span<const std::string> Model::signatures() const noexcept {
  return state_->code.program.signatures;
}

const std::map<std::string, int>& Model::operators() const noexcept {
  return state_->code.program.operators;
}

std::span<const std::string> Model::unsupported() const noexcept {
  return state_->code.program.unsupported;
}

std::vector<std::string> Model::tensor_names() const {
  std::unordered_set<std::string_view> seen{""};
  std::vector<std::string> names;
  for (const std::string& name : state_->code.names->tensors) {
    if (seen.insert(name).second) names.push_back(name);
  }
  return names;
}

Metadata Model::metadata(MetadataPart part) const {
  const auto& read = state_->code.program.read_metadata;
  Metadata metadata =
      read ? call_on(state_->name, {}, [&](const Context& /*context*/) { return read(part); })
           : Metadata{};
  metadata.inputs.resize(inputs().size());
  metadata.outputs.resize(outputs().size());
  return metadata;
}

std::span<const std::byte> Model::content() const {
  const std::shared_ptr<const ModelFile>& file = state_->origin.file;
  if (!file || !files_beside(*this).empty()) return {};
  Buffer whole = call_on(state_->name, {},
                         [&](const Context& /*context*/) { return file->hold(file->bytes()); });
  const std::scoped_lock lock(state_->content_mutex);
  std::swap(state_->content, whole);
  return state_->content.bytes;
}

std::vector<std::filesystem::path> Model::files() const {
  const ModelOrigin& origin = state_->origin;
  if (!origin.bundle.empty()) return {origin.bundle};
  if (!origin.file || origin.file->path().empty()) return {};
  std::vector<std::filesystem::path> paths{origin.file->path()};
  for (const ModelFile* data : files_beside(*this)) paths.push_back(data->path());
  return paths;
}

std::string Model::digest() const {
  if (!state_->origin.file) return {};
  std::vector<uint64_t> parts{state_->origin.file->digest()};
  for (const ModelFile* data : files_beside(*this)) parts.push_back(data->digest());
  return text("{:016x}", Checksum::of(std::as_bytes(std::span(parts))));
}

}  // namespace ulna
