#include <algorithm>
#include <cstring>

#include <saved_generated.h>

#include "base/arithmetic.hpp"
#include "base/checksum.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "formats/common/flat_buffers.hpp"
#include "formats/saved/layout.hpp"
#include "formats/saved/saved.hpp"
#include "ops/op.hpp"

namespace ulna::saved {
namespace {

using Bytes = std::span<const std::byte>;
using flat::items_of;
using flat::view_of;

template <class Plain>
Plain read_plain(Bytes bytes) {
  Plain value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

Header verified_header(const ModelFile& file) {
  const Bytes bytes = file.bytes();
  constexpr size_t least_size = sizeof(Header) + sizeof(uint64_t);
  constexpr std::string_view remedy = "copy it again as a binary file, or save the model again";
  check_model(bytes.size() >= least_size, "it is truncated; {}", remedy);
  const auto header = read_plain<Header>(bytes);
  check_model(header.start == magic, "its line ends have been changed; {}", remedy);
  check_supported(header.version == format_version,
                  "it has version {} of the format, and this release reads only {}; upgrade Ulna",
                  header.version, format_version);
  const size_t content = bytes.size() - least_size;
  check_model(
      header.structure_bytes <= content && header.data_bytes == content - header.structure_bytes,
      "it is truncated or damaged; {}", remedy);

  Checksum checksum;
  constexpr size_t chunk_size = size_t{4} << 20;
  for (Bytes rest = bytes.first(bytes.size() - sizeof(uint64_t)); !rest.empty();) {
    const Bytes chunk = rest.first(std::min(chunk_size, rest.size()));
    checksum.add(file.consume(Context(), chunk).buffer.bytes);
    rest = rest.subspan(chunk.size());
  }
  check_model(checksum.value() == read_plain<uint64_t>(bytes.last(sizeof(uint64_t))),
              "its checksum is wrong, so it is damaged; {}", remedy);
  return header;
}

const wire::Model& verified_root(Bytes bytes) {
  flatbuffers::Verifier verifier = flat::verifier_of(bytes);
  check_model(wire::VerifyModelBuffer(verifier),
              "its structure is malformed; save the model again");
  return *wire::GetModel(bytes.data());
}

DataType type_named(std::string_view name) {
  for (int code = 0; code <= static_cast<int>(DataType::boolean); ++code) {
    if (to_string(static_cast<DataType>(code)) == name) return static_cast<DataType>(code);
  }
  fail(ErrorKind::unsupported, "type {} is unknown; upgrade Ulna", quote(name));
}

class Reader : flat::Copier {
 public:
  Reader(std::shared_ptr<const ModelFile> file, const Header& header)
      : Copier(file->bytes().size()),
        file_(std::move(file)),
        stored_(verified_root(file_->bytes().subspan(sizeof header, header.structure_bytes))),
        data_(file_->bytes().subspan(sizeof header + header.structure_bytes, header.data_bytes)) {}

  SavedModel read() && {
    Graph& graph = model_.graph;
    for (const wire::Source* source : items_of(stored_.sources())) {
      names_->nodes.push_back({copy(source->op()), copy(source->name())});
    }
    for (const wire::Tensor* tensor : items_of(stored_.tensors())) read_tensor(*tensor);
    for (const wire::Node* node : items_of(stored_.nodes())) read_node(*node);
    for (const wire::Port* port : items_of(stored_.inputs())) {
      graph.inputs.push_back(read_port(*port, model_.inputs, model_.metadata.inputs));
    }
    for (const wire::Port* port : items_of(stored_.outputs())) {
      graph.outputs.push_back(read_port(*port, model_.outputs, model_.metadata.outputs));
    }
    for (const wire::Variable* variable : items_of(stored_.variables())) {
      graph.inputs.push_back(id_of(variable->tensor()));
      graph.outputs.push_back(id_of(variable->next()));
      model_.state.push_back(constant_at(variable->offset(), graph.info(graph.inputs.back())));
    }
    graph.names = std::move(names_);
    model_.serves_exact = stored_.serves_exact();
    return std::move(model_);
  }

 private:
  ValueId id_of(int32_t number) const {
    check_model(number >= 0 && number < std::ssize(model_.graph.values), "there is no tensor {}",
                number);
    return static_cast<ValueId>(number);
  }

  Constant constant_at(int64_t offset, const TensorInfo& info) {
    const auto start = static_cast<uint64_t>(offset);
    check_model(start <= data_.size() && info.bytes() <= data_.size() - start,
                "a constant lies outside its data");
    const Bytes range = data_.subspan(to_size(start), info.bytes());
    if (info.type == DataType::boolean) charge(range.size());
    const auto is_truth = [](std::byte x) { return x <= std::byte{1}; };
    check_model(info.type != DataType::boolean || std::ranges::all_of(range, is_truth),
                "it holds a boolean that is neither 0 nor 1");
    return Constant::stored(file_, range, size_of(info.type));
  }

  void read_tensor(const wire::Tensor& tensor) {
    Value value{{type_named(view_of(tensor.type())), Shape(copy(tensor.shape()))}};
    TensorInfo& info = value.info;
    check_model(std::ranges::all_of(info.shape, [](int64_t extent) { return extent >= 0; }),
                "a tensor has a negative extent");
    if (std::vector<float> scales = copy(tensor.scales()); !scales.empty()) {
      info.quantization = {std::move(scales), copy(tensor.zero_points()), tensor.axis()};
      check_model(quantization_fits(info), "{} doesn't fit its scales", info);
    }
    if (tensor.offset() >= 0) value.constant = constant_at(tensor.offset(), info);
    value.source = static_cast<int32_t>(names_->tensors.size());
    names_->tensors.push_back(copy(tensor.name()));
    model_.graph.values.push_back(std::move(value));
  }

  Attribute::Value read_value(const wire::Attribute& attribute) {
    switch (attribute.kind()) {
      case wire::AttributeKind::integer: return attribute.integer();
      case wire::AttributeKind::real: return attribute.real();
      case wire::AttributeKind::list: return Shape(copy(attribute.list()));
      case wire::AttributeKind::word: return view_of(attribute.word());
    }
    fail(ErrorKind::unsupported, "attribute {} is of an unknown kind",
         quote(view_of(attribute.name())));
  }

  void read_node(const wire::Node& stored) {
    std::vector<Attribute> attributes;
    for (const wire::Attribute* attribute : items_of(stored.attributes())) {
      attributes.push_back({view_of(attribute->name()), read_value(*attribute)});
    }
    Node& node = model_.graph.nodes.emplace_back(
        Node{Op::parse(view_of(stored.kind()), stored.version(), attributes)});
    for (const int32_t input : copy(stored.inputs())) node.inputs.push_back(id_of(input));
    for (const int32_t output : copy(stored.outputs())) node.outputs.push_back(id_of(output));
    check_model(!node.outputs.empty(), "a node has no results");
    std::ranges::copy(copy(stored.sources()), std::back_inserter(node.sources));
    for (const int32_t source : node.sources) {
      check_model(source >= 0 && source < std::ssize(names_->nodes), "there is no source {}",
                  source);
    }
  }

  ValueId read_port(const wire::Port& port, std::vector<TensorSpec>& specs,
                    std::vector<TensorMetadata>& metadata) {
    specs.push_back({.name = copy(port.name()), .aliases = copy(port.aliases())});
    metadata.push_back({copy(port.mean()), copy(port.deviation()), copy(port.labels()),
                        port.labels_name_values()});
    return id_of(port.tensor());
  }

  std::shared_ptr<const ModelFile> file_;
  const wire::Model& stored_;
  Bytes data_;
  SavedModel model_;
  std::shared_ptr<SourceNames> names_ = std::make_shared<SourceNames>();
};

}  // namespace

bool recognises(Bytes bytes) {
  const Bytes name = std::as_bytes(std::span(magic)).first(4);
  return bytes.size() >= name.size() && std::ranges::equal(bytes.first(name.size()), name);
}

Program import_model(const std::shared_ptr<const ModelFile>& file, const LoadOptions& options) {
  check_argument(options.signature.empty(), "a saved model has no signatures, so {} can't be run",
                 quote(options.signature));
  Program program = program_of(Reader(file, verified_header(*file)).read());
  program.format = text("Ulna {}", format_version);
  return program;
}

}  // namespace ulna::saved
