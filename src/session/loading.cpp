// From a file of any format to a `Model`.

#include "session/loading.hpp"

#include <new>

#include <ulna/save.hpp>

#include "base/built_formats.hpp"
#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "formats/arm_nn/importer.hpp"
#include "formats/onnx/importer.hpp"
#include "formats/tflite/bundle.hpp"
#include "formats/tflite/importer.hpp"
#include "formats/tosa/importer.hpp"
#include "os/draft_file.hpp"
#include "session/call.hpp"
#include "session/foreign_files.hpp"
#include "session/model_access.hpp"

namespace ulna {
namespace {

using Importer = Program (*)(const std::shared_ptr<const ModelFile>&, const LoadOptions&);
using ReadFile = FunctionRef<std::shared_ptr<const ModelFile>()>;

/// Enough to tell the formats apart, so that a large file of another kind isn't read.
constexpr size_t head_bytes = size_t{64} << 10;

template <const FormatOption& Format, Importer Import>
Importer if_built() {
  if constexpr (Format.is_on) return Import;
  Format.refuse();
}

Importer importer_for(std::span<const std::byte> bytes) {
  if (tflite::recognises(bytes)) return if_built<with_tflite, tflite::import_model>();
  if (tosa::recognises(bytes)) return if_built<with_tosa, tosa::import_model>();
  // The rest have no magic number, so whatever does have one is ruled out first.
  const std::string_view diagnosis = diagnose_foreign_file(bytes);
  check_model(diagnosis.empty(), "{}", diagnosis);
  if (arm_nn::recognises(bytes)) return if_built<with_arm_nn, arm_nn::import_model>();
  if (onnx::recognises(bytes)) return if_built<with_onnx, onnx::import_model>();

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

template <class Work>
auto about_file(const std::string& name, Work work) {
  return call_on(name, {}, [&](const Context& /*context*/) { return work(); });
}

void replace_shapes(std::vector<TensorSpec>& specs, std::span<const TensorSpec> saved) {
  check_model(specs.size() == saved.size(), "its shapes don't suit its model; save that again");
  for (size_t i = 0; i < specs.size(); ++i) {
    specs[i].has_rank = saved[i].has_rank;
    specs[i].info.shape = saved[i].info.shape;
    specs[i].default_shape = saved[i].default_shape;
    if (std::ssize(specs[i].axis_names) != specs[i].info.shape.rank()) specs[i].axis_names.clear();
  }
}

std::vector<std::string> models_among(std::vector<std::string> names) {
  std::erase_if(names, [](const std::string& name) { return !name.ends_with(".onnx"); });
  return names;
}

/// One model of a saved folder, without the memory of the others.
Model load_alone(const OpenPackage& opened, const LoadOptions& options) {
  std::vector<std::string> names;
  for (const auto& [name, file] : opened.package.files) names.push_back(name);
  names = models_among(std::move(names));
  check_argument(std::ranges::count(names, options.member) > 0,
                 "{}: this is a language model; give it to a Generator or to `ulna chat`, or name "
                 "one of these as the member to load: {}",
                 opened.name, join(names));
  Model model = opened.load(options.member, options);
  const NamedFiles& data = ModelAccess::code(model).program.data_files;
  for (const auto& [name, file] : opened.package.files) {
    const auto is_same = [&part = *file](const auto& other) {
      return other.second->digest() == part.digest();
    };
    if (!is_same(*opened.package.files.find(options.member)) && std::ranges::none_of(data, is_same))
      file->consume(Context(), file->bytes());
  }
  return model;
}

Model read_saved(const std::string& name, ReadFile read, const LoadOptions& options) {
  const std::shared_ptr<const ModelFile> file = about_file(name, read);
  saved::Contents contents = about_file(name, [&] { return saved::read(file); });
  auto* const package = std::get_if<saved::Package>(&contents.model);
  check_argument(options.member.empty() || (package != nullptr && package->is_folder),
                 "{}: it holds one model, so no member can be chosen", name);
  if (package != nullptr) {
    const OpenPackage opened{name, contents.format, file, std::move(*package)};
    return opened.package.is_folder ? load_alone(opened, options)
                                    : opened.load(opened.package.main, options);
  }
  return about_file(name, [&] {
    check_argument(options.signature.empty(), "it has no signatures, so {} can't be run",
                   quote(options.signature));
    Program program = saved::program_of(std::get<saved::SavedModel>(std::move(contents.model)));
    program.format = contents.format;
    return ModelAccess::make(name, std::move(program), {file});
  });
}

Model read_model(const std::string& name, std::span<const std::byte> head, ReadFile read,
                 const LoadOptions& options, const std::filesystem::path& bundle = {}) {
  return about_file(name, [&] {
    const Importer import_model = importer_for(head);
    const std::shared_ptr<const ModelFile> file = read();
    // A damaged file's structure may lie within a constant, and must not be freed with it.
    const Buffer whole = file->hold(file->bytes());
    // Without its weights, the file is no source to save.
    const bool is_whole = options.external_buffers.empty();
    return ModelAccess::make(name, import_model(file, options),
                             {file, is_whole ? file : nullptr, bundle});
  });
}

/// Nothing unless `source` is a bundle.
std::optional<Model> read_member(const std::string& name, std::span<const std::byte> head,
                                 const tflite::ArchiveSource& source, const CacheFolder& cache,
                                 const LoadOptions& options) {
  const std::optional<std::string> member =
      about_file(name, [&] { return tflite::read_bundled(head, source, options.member); });
  if (!member) return std::nullopt;
  const std::span<const std::byte> bytes = std::as_bytes(std::span(*member));
  const auto* const path = std::get_if<std::filesystem::path>(&source);
  return read_model(
      name, bytes, [&] { return ModelFile::copy_of(bytes, cache); }, options,
      path != nullptr ? *path : std::filesystem::path());
}

std::vector<std::byte> head_of(const InputFile& file) {
  std::vector<std::byte> head(std::min<uint64_t>(file.stamp().size, head_bytes));
  if (!file.read(0, head)) head.clear();
  return head;
}

}  // namespace

std::optional<OpenPackage> OpenPackage::of_folder(const std::filesystem::path& path,
                                                  const LoadOptions& options) {
  InputFile input(path);
  return about_file(path.string(), [&]() -> std::optional<OpenPackage> {
    if (!saved::recognises(head_of(input))) return std::nullopt;
    check_model(!saved::names_in_folder(input).empty(),
                "it holds one model, without the settings that a generator needs; give a language "
                "model's whole folder to `ulna convert`");
    const auto file = ModelFile::read(std::move(input), open_cache(options));
    saved::Contents contents = saved::read(file);
    auto* const package = std::get_if<saved::Package>(&contents.model);
    check_model(package != nullptr, "it changed while it was read; try again");
    return OpenPackage{path.string(), contents.format, file, std::move(*package)};
  });
}

Model OpenPackage::load(const std::string& member, const LoadOptions& options) const {
  const std::string title = package.is_folder ? name + '/' + member : name;
  return about_file(title, [&] {
    const auto found = package.files.find(member);
    check_model(found != package.files.end(), "it is missing; save the model again");
    const std::shared_ptr<const ModelFile>& source = found->second;
    const Buffer whole = source->hold(source->bytes());
    LoadOptions chosen = options;
    if (chosen.signature.empty()) chosen.signature = package.signature;
    const auto head = whole.bytes.first(std::min(head_bytes, whole.bytes.size()));
    Program program = importer_for(head)(source, chosen);
    program.format = text("{} ({})", format, program.format);
    if (program.signature == package.signature && !package.inputs.empty()) {
      replace_shapes(program.input_specs, package.inputs);
      replace_shapes(program.output_specs, package.outputs);
    }
    return ModelAccess::make(title, std::move(program), {file, source});
  });
}

void add_to_package(saved::Package& package, const std::string& name, const Model& model) {
  package.add(name, ModelAccess::origin(model).source);
  for (const auto& [location, file] : ModelAccess::code(model).program.data_files)
    package.add(location, file);
}

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) try {
  const CacheFolder cache = open_cache(options);
  refuse_language_folder(path);
  InputFile file(path);
  const std::vector<std::byte> head = head_of(file);
  const auto read = [&] { return ModelFile::read(std::move(file), cache); };
  if (saved::recognises(head)) return read_saved(path.string(), read, options);
  if (auto member = read_member(path.string(), head, path, cache, options)) return *member;
  return read_model(path.string(), head, read, options);
} catch (const std::bad_alloc&) {
  rethrow_at("opening the model");
}

Model Model::from_bytes(std::span<const std::byte> bytes, const LoadOptions& options) try {
  const CacheFolder cache = open_cache(options);
  const std::string name = "the model in memory";
  const auto read = [&] { return ModelFile::copy_of(bytes, cache); };
  if (saved::recognises(bytes)) return read_saved(name, read, options);
  if (auto member = read_member(name, bytes, bytes, cache, options)) return *member;
  return read_model(name, bytes, read, options);
} catch (const std::bad_alloc&) {
  rethrow_at("opening the model");
}

std::vector<std::string> bundled_models(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return {};
  const InputFile file(path);
  const std::vector<std::byte> head = head_of(file);
  return about_file(path.string(), [&] {
    return saved::recognises(head) ? models_among(saved::names_in_folder(file))
                                   : tflite::list_bundled(head, path);
  });
}

std::optional<std::string> saved_text(const std::filesystem::path& path, const std::string& name) {
  const InputFile file(path);
  return about_file(path.string(), [&] { return saved::text_in_folder(file, name); });
}

bool is_saved_language_model(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const InputFile file(path);
  return about_file(path.string(), [&] { return !saved::names_in_folder(file).empty(); });
}

}  // namespace ulna
