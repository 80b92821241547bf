#include "formats/saved/package.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/checksum.hpp"
#include "base/fail.hpp"
#include "formats/common/flat_buffers.hpp"
#include "formats/saved/container.hpp"
#include "formats/saved/saved.hpp"

namespace ulna::saved {
namespace {

void check_within(const wire::File& file, uint64_t data_bytes) {
  check_model(file.offset() <= data_bytes && file.size() <= data_bytes - file.offset() &&
                  file.offset() % data_alignment == 0,
              "a file lies outside its data; {}", remedy_for_damage);
}

std::vector<TensorSpec> read_shapes(const flat::Tables<wire::PortShape>* ports,
                                    flat::Copier& copier) {
  std::vector<TensorSpec> specs;
  for (const wire::PortShape* port : flat::items_of(ports)) {
    TensorSpec& spec = specs.emplace_back();
    spec.has_rank = port->has_rank();
    spec.info.shape = Shape(copier.copy(port->shape()));
    spec.default_shape = Shape(copier.copy(port->default_shape()));
    check_model(std::ranges::all_of(spec.info.shape, [](int64_t n) { return n >= free_extent; }) &&
                    std::ranges::all_of(spec.default_shape, [](int64_t n) { return n >= 0; }) &&
                    (!spec.has_rank || spec.default_shape.rank() == spec.info.shape.rank()),
                "{} is no shape for a port of {}", spec.default_shape, spec.info.shape);
  }
  return specs;
}

std::vector<std::unique_ptr<wire::PortShapeT>> stored_shapes(std::span<const TensorSpec> specs) {
  std::vector<std::unique_ptr<wire::PortShapeT>> ports;
  for (const TensorSpec& spec : specs) {
    wire::PortShapeT& port = *ports.emplace_back(std::make_unique<wire::PortShapeT>());
    port.has_rank = spec.has_rank;
    port.shape.assign(spec.info.shape.begin(), spec.info.shape.end());
    port.default_shape.assign(spec.default_shape.begin(), spec.default_shape.end());
  }
  return ports;
}

void read_range(const InputFile& file, uint64_t offset, uint64_t size, auto& content) {
  Context().require_room(size);
  content.resize(to_size(size));
  check_model(file.read(to_size(offset), std::as_writable_bytes(std::span(content))),
              "it is truncated; {}", remedy_for_damage);
}

/// The list of a saved folder's files, without their content.
class Catalogue {
 public:
  explicit Catalogue(const InputFile& file) {
    const auto size = static_cast<uint64_t>(file.stamp().size);
    read_range(file, 0, std::min<uint64_t>(size, sizeof(Header)), structure_);
    if (!recognises(structure_)) return;
    header = verified_header(structure_, size);
    read_range(file, sizeof header, header.structure_bytes, structure_);
    const wire::Package* package = verified_structure(structure_).package();
    if (package != nullptr && package->is_folder()) files = flat::items_of(package->files());
  }

  Header header;
  std::vector<const wire::File*> files;

 private:
  std::vector<std::byte> structure_;
};

}  // namespace

void Package::add(const std::string& name, const std::shared_ptr<const ModelFile>& file) {
  const ModelFile& kept = *files.try_emplace(name, file).first->second;
  check_supported(kept.digest() == file->digest(),
                  "two different files are called {}; rename one, and load the model again",
                  quote(name));
}

Package read_package(const Container& container) {
  const wire::Package& stored = *container.structure->package();
  flat::Copier copier(container.file->bytes().size());
  const auto parts = std::make_shared<ModelFile::Parts>();
  for (const wire::File* file : flat::items_of(stored.files())) {
    check_within(*file, container.data.size());
    (*parts)[copier.copy(file->name())] =
        container.data.subspan(to_size(file->offset()), to_size(file->size()));
  }
  Package package{.main = copier.copy(stored.main()),
                  .is_folder = stored.is_folder(),
                  .signature = copier.copy(stored.signature()),
                  .inputs = read_shapes(stored.inputs(), copier),
                  .outputs = read_shapes(stored.outputs(), copier)};
  for (const auto& [name, range] : *parts) package.files[name] = container.file->part(range, parts);
  check_model(package.files.contains(package.main), "it holds no model; {}", remedy_for_damage);
  return package;
}

void write(const Package& package, const std::filesystem::path& path) {
  wire::ModelT structure;
  wire::PackageT& stored = *(structure.package = std::make_unique<wire::PackageT>());
  stored.main = package.main;
  stored.is_folder = package.is_folder;
  stored.signature = package.signature;
  stored.inputs = stored_shapes(package.inputs);
  stored.outputs = stored_shapes(package.outputs);

  std::vector<Buffer> blocks;
  // A file may go by many names.
  std::map<std::pair<const std::byte*, size_t>, wire::FileT> placed;
  uint64_t data_bytes = 0;
  for (const auto& [name, file] : package.files) {
    const auto [entry, is_new] = placed.try_emplace({file->bytes().data(), file->bytes().size()});
    wire::FileT& range = entry->second;
    if (is_new) {
      const auto bytes = blocks.emplace_back(file->hold(file->bytes())).bytes;
      range.offset = data_bytes;
      range.size = bytes.size();
      range.checksum = Checksum::of(bytes);
      data_bytes += round_up(bytes.size(), data_alignment);
    }
    stored.files.emplace_back(std::make_unique<wire::FileT>(range))->name = name;
  }
  write_container(path, structure, data_bytes, blocks.size(), [&](size_t i) { return blocks[i]; });
}

std::vector<std::string> names_in_folder(const InputFile& file) {
  const Catalogue catalogue(file);
  flat::Copier copier(catalogue.header.structure_bytes);
  std::vector<std::string> names(catalogue.files.size());
  std::ranges::transform(catalogue.files, names.begin(),
                         [&](const wire::File* entry) { return copier.copy(entry->name()); });
  return names;
}

std::optional<std::string> text_in_folder(const InputFile& file, std::string_view name) {
  const Catalogue catalogue(file);
  for (const wire::File* entry : catalogue.files) {
    if (flat::view_of(entry->name()) != name) continue;
    check_within(*entry, catalogue.header.data_bytes);
    std::string content;
    read_range(file, sizeof(Header) + catalogue.header.structure_bytes + entry->offset(),
               entry->size(), content);
    check_model(Checksum::of(std::as_bytes(std::span(content))) == entry->checksum(),
                "{} is damaged; {}", quote(name), remedy_for_damage);
    return content;
  }
  return std::nullopt;
}

}  // namespace ulna::saved
