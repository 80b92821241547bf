#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "base/tensor_info.hpp"
#include "formats/common/flat_buffers.hpp"
#include "formats/saved/container.hpp"
#include "formats/saved/saved.hpp"
#include "ops/op.hpp"

namespace ulna::saved {
namespace {

using Bytes = std::span<const std::byte>;
using flat::items_of;
using flat::view_of;

DataType type_named(std::string_view name) {
  for (int code = 0; code <= static_cast<int>(DataType::boolean); ++code) {
    if (to_string(static_cast<DataType>(code)) == name) return static_cast<DataType>(code);
  }
  fail(ErrorKind::unsupported, "type {} is unknown; upgrade Ulna", quote(name));
}

class Reader : flat::Copier {
 public:
  explicit Reader(const Container& container)
      : Copier(container.file->bytes().size()),
        file_(container.file),
        stored_(*container.structure),
        data_(container.data) {}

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

Contents read(const std::shared_ptr<const ModelFile>& file) {
  // A damaged file's structure may lie within a constant, and must not be freed with it.
  const Buffer whole = file->hold(file->bytes());
  const Container container(file);
  const std::string format = text("Ulna {}", container.header.version);
  if (container.structure->package() != nullptr) return {format, read_package(container)};
  return {format, Reader(container).read()};
}

}  // namespace ulna::saved
