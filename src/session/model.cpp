#include <new>
#include <unordered_set>

#include <ulna/model.hpp>

#include "base/checksum.hpp"
#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/saved/saved.hpp"
#include "formats/tflite/bundle.hpp"
#include "formats/tflite/importer.hpp"
#include "formats/tosa/importer.hpp"
#include "os/draft_file.hpp"
#include "program/whole_graph.hpp"
#include "session/arguments.hpp"
#include "session/call.hpp"
#include "session/foreign_files.hpp"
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

using Importer = Program (*)(const std::shared_ptr<const ModelFile>&, const LoadOptions&);

/// Enough to tell the formats apart, so that a large file of another kind isn't read.
constexpr size_t head_bytes = size_t{64} << 10;

Importer importer_for(std::span<const std::byte> bytes) {
  if (saved::recognises(bytes)) return saved::import_model;
  if (tflite::recognises(bytes)) return tflite::import_model;
  if (tosa::recognises(bytes)) return tosa::import_model;
  // ONNX has no magic number, so whatever does have one is ruled out first.
  const std::string_view diagnosis = diagnose_foreign_file(bytes);
  check_model(diagnosis.empty(), "{}", diagnosis);
  if (onnx::recognises(bytes)) return onnx::import_model;

  constexpr size_t shortest_header = 8;
  check_model(bytes.size() >= shortest_header,
              "the file is truncated, with only {} bytes; download or export the model again",
              bytes.size());
  fail(ErrorKind::invalid_model,
       "this is not a TFLite, ONNX or TOSA model; convert it to one of those");
}

CacheFolder open_cache(const LoadOptions& options) {
  if (options.cache_dir.empty()) return CacheFolder();
  std::error_code error;
  std::filesystem::create_directories(options.cache_dir, error);
  if (error) {
    fail(ErrorKind::io, "can't use {} as a cache: {}; choose another folder",
         quote(options.cache_dir.string()), error.message());
  }
  DraftFile::remove_abandoned(options.cache_dir);
  // Absolute, because sessions may plan after the working folder has changed.
  return CacheFolder(std::filesystem::absolute(options.cache_dir, error), options.cache_limit);
}

Model read_model(const std::string& name, std::span<const std::byte> head,
                 FunctionRef<std::shared_ptr<const ModelFile>()> read, const LoadOptions& options,
                 const std::filesystem::path& bundle = {}) {
  return call_on(name, {}, [&](const Context& /*context*/) {
    const Importer import_model = importer_for(head);
    const std::shared_ptr<const ModelFile> file = read();
    // A damaged file's structure may lie within a constant, and must not be freed with it.
    const Buffer whole = file->hold(file->bytes());
    return ModelAccess::make(name, import_model(file, options), file, bundle);
  });
}

/// Nothing unless `source` is a bundle.
std::optional<Model> read_member(const std::string& name, std::span<const std::byte> head,
                                 const tflite::ArchiveSource& source, const CacheFolder& cache,
                                 const LoadOptions& options) {
  const std::optional<std::string> member = call_on(name, {}, [&](const Context& /*context*/) {
    return tflite::read_bundled(head, source, options.member);
  });
  if (!member) return std::nullopt;
  const std::span<const std::byte> bytes = std::as_bytes(std::span(*member));
  const auto* const path = std::get_if<std::filesystem::path>(&source);
  return read_model(
      name, bytes, [&] { return ModelFile::copy_of(bytes, cache); }, options,
      path != nullptr ? *path : std::filesystem::path());
}

std::vector<std::byte> head_of(InputFile& file) {
  std::vector<std::byte> head(std::min<uint64_t>(file.stamp().size, head_bytes));
  if (!file.read(0, head)) head.clear();
  return head;
}

}  // namespace

Model ModelAccess::make(std::string name, Program program, std::shared_ptr<const ModelFile> file,
                        std::filesystem::path bundle) {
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
  return Model(std::make_shared<const Model::State>(Model::State{
      std::move(name), Traceable(std::move(program)), std::move(file), std::move(bundle)}));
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
  if (!model.state_->file || !model.state_->file->cache()) return CacheFolder();
  CacheFolder folder = model.state_->file->cache();
  for (const auto& data : code(model).program.data_files) {
    std::error_code gone;
    const std::filesystem::perms mode = std::filesystem::status(data->path(), gone).permissions();
    folder = folder.as_private_as(gone ? std::filesystem::perms::none : mode);
  }
  return folder;
}

Model::Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) try {
  const CacheFolder cache = open_cache(options);
  refuse_language_folder(path);
  InputFile file(path);
  const std::vector<std::byte> head = head_of(file);
  if (auto member = read_member(path.string(), head, path, cache, options)) return *member;
  const auto read = [&] { return ModelFile::read(std::move(file), cache); };
  return read_model(path.string(), head, read, options);
} catch (const std::bad_alloc&) {
  rethrow_at("opening the model");
}

Model Model::from_bytes(std::span<const std::byte> bytes, const LoadOptions& options) try {
  const CacheFolder cache = open_cache(options);
  const std::string name = "the model in memory";
  if (auto member = read_member(name, bytes, bytes, cache, options)) return *member;
  const auto read = [&] { return ModelFile::copy_of(bytes, cache); };
  return read_model(name, bytes, read, options);
} catch (const std::bad_alloc&) {
  rethrow_at("opening the model");
}

std::vector<std::string> bundled_models(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return {};
  InputFile file(path);
  const std::vector<std::byte> head = head_of(file);
  return call_on(path.string(), {},
                 [&](const Context& /*context*/) { return tflite::list_bundled(head, path); });
}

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
  if (!state_->file || !state_->code.program.data_files.empty()) return {};
  Buffer whole = call_on(state_->name, {}, [&](const Context& /*context*/) {
    return state_->file->hold(state_->file->bytes());
  });
  const std::scoped_lock lock(state_->content_mutex);
  std::swap(state_->content, whole);
  return state_->content.bytes;
}

std::vector<std::filesystem::path> Model::files() const {
  if (!state_->bundle.empty()) return {state_->bundle};
  if (!state_->file || state_->file->path().empty()) return {};
  std::vector<std::filesystem::path> paths{state_->file->path()};
  for (const auto& data : state_->code.program.data_files) paths.push_back(data->path());
  return paths;
}

std::string Model::digest() const {
  if (!state_->file) return {};
  std::vector<uint64_t> parts{state_->file->digest()};
  for (const auto& data : state_->code.program.data_files) parts.push_back(data->digest());
  return text("{:016x}", Checksum::of(std::as_bytes(std::span(parts))));
}

}  // namespace ulna
