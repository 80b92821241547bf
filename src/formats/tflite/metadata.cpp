#include "formats/tflite/metadata.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include <metadata_generated.h>

#include "base/fail.hpp"
#include "base/labels.hpp"
#include "formats/common/flat_buffers.hpp"
#include "formats/tflite/archive.hpp"

namespace ulna::tflite {
namespace {

using flat::items_of;

void check_intact(bool condition) {
  check_model(condition, "its metadata is damaged; download it again");
}

/// The extent of the last axis that is longer than 1.
uint64_t classes_in(const Shape& shape) {
  uint64_t classes = 1;
  for (const int64_t extent : shape) {
    if (extent > 1) classes = extent;
  }
  return classes;
}

class MetadataReader {
 public:
  explicit MetadataReader(std::span<const std::byte> file) : file_(file), copier_(file.size()) {}

  std::vector<TensorMetadata> read(const flat::Tables<notes::Tensor>* described,
                                   const Declarations& declared) {
    // They are matched by position, so with one missing the rest would go to the wrong tensors.
    const size_t count = flat::length_of(described);
    check_intact(count == 0 || count == declared.size());
    std::vector<TensorMetadata> tensors(count);
    for (size_t i = 0; i < count; ++i) {
      read_normalization(*described->Get(i), tensors[i]);
      const notes::Content* const content = described->Get(i)->content();
      if (const notes::Audio* audio = content != nullptr ? content->properties_as_Audio() : nullptr)
        tensors[i].sample_rate = audio->sample_rate();
      read_labels(*described->Get(i), declared[i]->info.shape, tensors[i]);
    }
    return tensors;
  }

 private:
  void read_normalization(const notes::Tensor& tensor, TensorMetadata& metadata) {
    for (const notes::Step* step : items_of(tensor.steps())) {
      const notes::Normalization* normalization = step->options_as_Normalization();
      if (normalization == nullptr) continue;
      metadata.mean = copier_.copy(normalization->mean());
      metadata.deviation = copier_.copy(normalization->deviation());
      check_intact(
          std::ranges::all_of(metadata.mean, [](float x) { return std::isfinite(x); }) &&
          std::ranges::all_of(metadata.deviation, [](float x) { return std::isnormal(x); }));
      return;
    }
  }

  void read_labels(const notes::Tensor& tensor, const Shape& shape, TensorMetadata& metadata) {
    for (const notes::File* list : items_of(tensor.files())) {
      const bool names_values = list->kind() == notes::FileKind::value_labels;
      if (!names_values && list->kind() != notes::FileKind::axis_labels) continue;
      const Labels labels = unpack(copier_.copy(list->name()));
      metadata.labels = names_values
                            ? labels.by_index()
                            : labels.for_classes(classes_in(shape)).value_or(labels.by_index());
      metadata.labels_name_values = names_values;
      // Any later lists are translations.
      return;
    }
  }

  Labels unpack(const std::string& name) {
    try {
      if (!archive_) archive_.emplace(file_);
      const std::string content = archive_->read(name, Labels::most_bytes);
      Labels labels(content);
      check_model(!labels.by_index().empty(), "it is empty");
      // Every tensor may name the same list.
      unpacked_ += content.size() + labels.by_index().size() * sizeof(std::string);
      check_model(unpacked_ <= most_unpacked, "the model's labels pass the limit of {} in all",
                  bytes_text(most_unpacked));
      return labels;
    } catch (const Error& error) {
      if (!is_about_the_model(error)) throw;
      fail(ErrorKind::invalid_model,
           "its metadata is damaged, in the labels {}: {}; download or pack the model again",
           quote(name), error.what());
    }
  }

  static constexpr size_t most_unpacked = 2 * Labels::most_bytes;

  std::span<const std::byte> file_;
  flat::Copier copier_;
  std::optional<Archive> archive_;
  size_t unpacked_ = 0;
};

}  // namespace

Metadata read_metadata(const ModelFile& file, const Structure& structure, size_t subgraph,
                       MetadataPart part) {
  const std::span<const std::byte> buffer = *structure.metadata;
  check_intact(!buffer.empty() && buffer.size() < FLATBUFFERS_MAX_BUFFER_SIZE);
  // A buffer need not be aligned within the file.
  const Buffer aligned = copy_to_buffer(buffer);
  constexpr flatbuffers::uoffset_t max_depth = 8;
  constexpr flatbuffers::uoffset_t max_tables = 4096;
  flatbuffers::Verifier verifier(aligned.as<uint8_t>(), buffer.size(), max_depth, max_tables);
  check_intact(notes::VerifyModelBuffer(verifier));

  Metadata metadata;
  const auto subgraphs = items_of(notes::GetModel(aligned.bytes.data())->subgraphs());
  if (subgraph >= subgraphs.size()) return metadata;
  const notes::Subgraph& described = *subgraphs[subgraph];
  const Subgraph& declared = structure.subgraphs[subgraph];
  MetadataReader reader(file.bytes());
  if (part != MetadataPart::outputs) {
    metadata.inputs = reader.read(described.inputs(), declared.inputs);
  }
  if (part != MetadataPart::inputs) {
    metadata.outputs = reader.read(described.outputs(), declared.outputs);
  }
  return metadata;
}

}  // namespace ulna::tflite
