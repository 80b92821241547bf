#include "formats/onnx/proto.hpp"

#include <protozero/pbf_reader.hpp>

#include <ulna/shape.hpp>

#include "base/fail.hpp"
#include "base/limits.hpp"

namespace ulna::onnx {
namespace {

using protozero::pbf_wire_type;

/// Steps through the fields of one message. protozero only asserts that a field has the wire type
/// that its getter reads, so every getter here checks.
class Fields {
 public:
  explicit Fields(Bytes bytes, int depth = 0)
      : reader_(reinterpret_cast<const char*>(bytes.data()), bytes.size()), depth_(depth) {}

  bool next() {
    if (!reader_.next()) return false;
    if (is(pbf_wire_type::length_delimited)) check_length();
    return true;
  }
  /// Skips the fields with other numbers.
  bool next(uint32_t wanted) {
    for (; next(); skip()) {
      if (number() == wanted) return true;
    }
    return false;
  }
  uint32_t number() const { return reader_.tag(); }
  bool is(pbf_wire_type type) const { return reader_.wire_type() == type; }
  /// What is left of the message.
  size_t size() const { return reader_.length(); }
  void skip() { reader_.skip(); }

  int64_t integer() { return expect(pbf_wire_type::varint).get_int64(); }
  float real() { return expect(pbf_wire_type::fixed32).get_float(); }
  std::string_view string() {
    const protozero::data_view view = expect(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  Bytes bytes() { return std::as_bytes(std::span<const char>(string())); }

  Fields message() {
    // Each level of graphs takes three messages: graph, node and attribute.
    check_supported(depth_ < 3 * limits::nesting + 8, "graphs nest more than {} deep",
                    limits::nesting);
    return Fields(bytes(), depth_ + 1);
  }

  // A repeated number may be packed or not.

  void append_to(std::vector<int64_t>& values) {
    if (!is(pbf_wire_type::length_delimited)) return values.push_back(integer());
    for (const int64_t value : reader_.get_packed_int64()) values.push_back(value);
  }
  void append_to(std::vector<float>& values) {
    if (!is(pbf_wire_type::length_delimited)) return values.push_back(real());
    for (const float value : reader_.get_packed_float()) values.push_back(value);
  }
  /// The bytes of one or more numbers of a fixed width.
  Bytes fixed_bytes(pbf_wire_type type) {
    if (is(pbf_wire_type::length_delimited)) return bytes();
    const char* const start = expect(type).data().data();
    reader_.skip();
    return std::as_bytes(std::span(start, reader_.data().data()));
  }

 private:
  /// protozero compares a length as a `ptrdiff_t`, where with 32 bits a vast one is negative.
  void check_length() const {
    const char* content = reader_.data().data();
    const char* const end = content + size();
    const uint64_t length = protozero::decode_varint(&content, end);
    if (length > static_cast<uint64_t>(end - content)) throw protozero::end_of_buffer_exception();
  }

  protozero::pbf_reader& expect(pbf_wire_type type) {
    check_model(is(type), "it is damaged: field {} of a message has the wrong encoding", number());
    return reader_;
  }

  protozero::pbf_reader reader_;
  int depth_;
};

// Each function reads into a struct that may be partly filled, because protobuf merges the
// occurrences of a repeated message field.

template <class Message>
Message& present(std::unique_ptr<Message>& message) {
  if (!message) message = std::make_unique<Message>();
  return *message;
}

std::string_view domain_of(std::string_view name) {
  return name == "ai.onnx" ? std::string_view() : name;
}

void read_entry(Fields fields, std::map<std::string_view, std::string_view>& entries) {
  std::string_view key;
  std::string_view value;
  while (fields.next()) {
    switch (fields.number()) {
      case 1: key = fields.string(); break;
      case 2: value = fields.string(); break;
      default: fields.skip();
    }
  }
  entries[key] = value;
}

void read_opset(Fields fields, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  while (fields.next()) {
    switch (fields.number()) {
      case 1: domain = domain_of(fields.string()); break;
      case 2: version = fields.integer(); break;
      default: fields.skip();
    }
  }
  opsets[domain] = std::max(opsets[domain], version);
}

void read_tensor(Fields fields, TensorProto& tensor) {
  while (fields.next()) {
    switch (fields.number()) {
      case 1: fields.append_to(tensor.dims); break;
      case 2: tensor.type = ElementType{fields.integer()}; break;
      case 3:
        tensor.segmented = true;
        fields.skip();
        break;
      case 4: tensor.float_data.push_back(fields.fixed_bytes(pbf_wire_type::fixed32)); break;
      case 10: tensor.float_data.push_back(fields.fixed_bytes(pbf_wire_type::fixed64)); break;
      case 5:
      case 7:
      case 11: fields.append_to(tensor.integer_data); break;
      case 6: tensor.string_data.push_back(fields.string()); break;
      case 8: tensor.name = fields.string(); break;
      case 9: tensor.raw_data = fields.bytes(); break;
      case 13: read_entry(fields.message(), tensor.external_data); break;
      case 14: tensor.external = fields.integer() == 1; break;
      default: fields.skip();
    }
  }
}

void read_sparse_tensor(Fields fields, SparseTensorProto& tensor) {
  while (fields.next()) {
    switch (fields.number()) {
      case 1: read_tensor(fields.message(), tensor.values); break;
      case 2: read_tensor(fields.message(), tensor.indices); break;
      case 3: fields.append_to(tensor.dims); break;
      default: fields.skip();
    }
  }
}

void read_extent(Fields fields, int64_t& extent, std::string_view& name) {
  while (fields.next()) {
    switch (fields.number()) {
      case 1: extent = std::max(fields.integer(), free_extent); break;
      case 2: name = fields.string(); break;
      default: fields.skip();
    }
  }
}

void read_shape(Fields fields, ValueInfoProto& value) {
  std::vector<int64_t>& shape = value.shape ? *value.shape : value.shape.emplace();
  while (fields.next(1))
    read_extent(fields.message(), shape.emplace_back(free_extent), value.axis_names.emplace_back());
}

void read_tensor_type(Fields fields, ValueInfoProto& value) {
  while (fields.next()) {
    switch (fields.number()) {
      case 1: value.type = ElementType{fields.integer()}; break;
      case 2: read_shape(fields.message(), value); break;
      default: fields.skip();
    }
  }
}

void read_type(Fields fields, ValueInfoProto& value);

void read_container(Fields fields, std::string_view kind, ValueInfoProto& value) {
  value.containers += kind;
  const bool is_map = kind == "map ";
  while (fields.next()) {
    if (fields.number() == (is_map ? 2 : 1)) {
      read_type(fields.message(), value);
    } else if (fields.number() == 1) {
      value.key_type = ElementType{fields.integer()};
    } else {
      fields.skip();
    }
  }
}

void read_type(Fields fields, ValueInfoProto& value) {
  while (fields.next()) {
    switch (fields.number()) {
      case 1: read_tensor_type(fields.message(), value); continue;
      case 4: read_container(fields.message(), "sequence ", value); continue;
      case 5: read_container(fields.message(), "map ", value); continue;
      case 9: read_container(fields.message(), "optional ", value); continue;
      case 7: value.containers += "opaque "; break;
      case 8: value.containers += "sparse tensor "; break;
      default: break;
    }
    fields.skip();
  }
}

void read_value_info(Fields fields, ValueInfoProto& value) {
  while (fields.next()) {
    switch (fields.number()) {
      case 1: value.name = fields.string(); break;
      case 2: read_type(fields.message(), value); break;
      default: fields.skip();
    }
  }
}

void read_graph(Fields fields, GraphProto& graph);

void read_attribute(Fields fields, AttributeProto& attribute) {
  attribute.encoded_bytes += fields.size();
  while (fields.next()) {
    switch (fields.number()) {
      case 1: attribute.name = fields.string(); break;
      case 2: attribute.real = fields.real(); break;
      case 3: attribute.integer = fields.integer(); break;
      case 4: attribute.string = fields.string(); break;
      case 5: read_tensor(fields.message(), present(attribute.tensor)); break;
      case 6: read_graph(fields.message(), present(attribute.graph)); break;
      case 7: fields.append_to(attribute.reals); break;
      case 8: fields.append_to(attribute.integers); break;
      case 9: attribute.strings.push_back(fields.string()); break;
      case 14: read_type(fields.message(), present(attribute.value_type)); break;
      case 20: attribute.type = AttributeType{fields.integer()}; break;
      case 21: attribute.reference = fields.string(); break;
      case 22: read_sparse_tensor(fields.message(), present(attribute.sparse_tensor)); break;
      default: fields.skip();
    }
  }
}

void read_node(Fields fields, NodeProto& node) {
  while (fields.next()) {
    switch (fields.number()) {
      case 1: node.inputs.push_back(fields.string()); break;
      case 2: node.outputs.push_back(fields.string()); break;
      case 3: node.name = fields.string(); break;
      case 4: node.op_type = fields.string(); break;
      case 5: read_attribute(fields.message(), node.attributes.emplace_back()); break;
      case 7: node.domain = domain_of(fields.string()); break;
      case 8: node.overload = fields.string(); break;
      default: fields.skip();
    }
  }
}

void read_graph(Fields fields, GraphProto& graph) {
  while (fields.next()) {
    switch (fields.number()) {
      case 1: read_node(fields.message(), graph.nodes.emplace_back()); break;
      case 2: graph.name = fields.string(); break;
      case 5: read_tensor(fields.message(), graph.initializers.emplace_back()); break;
      case 10: graph.doc_string = fields.string(); break;
      case 11: read_value_info(fields.message(), graph.inputs.emplace_back()); break;
      case 12: read_value_info(fields.message(), graph.outputs.emplace_back()); break;
      case 15:
        read_sparse_tensor(fields.message(), graph.sparse_initializers.emplace_back());
        break;
      default: fields.skip();
    }
  }
}

void read_function(Fields fields, FunctionProto& function) {
  function.encoded_bytes += fields.size();
  while (fields.next()) {
    switch (fields.number()) {
      case 1: function.name = fields.string(); break;
      case 4: function.inputs.push_back(fields.string()); break;
      case 5: function.outputs.push_back(fields.string()); break;
      case 7: read_node(fields.message(), function.nodes.emplace_back()); break;
      case 9: read_opset(fields.message(), function.opsets); break;
      case 10: function.domain = domain_of(fields.string()); break;
      case 11: read_attribute(fields.message(), function.defaults.emplace_back()); break;
      case 13: function.overload = fields.string(); break;
      default: fields.skip();
    }
  }
}

void read_model(Fields fields, ModelProto& model) {
  while (fields.next()) {
    switch (fields.number()) {
      case 2: model.origin["producer_name"] = fields.string(); break;
      case 3: model.origin["producer_version"] = fields.string(); break;
      case 4: model.origin["domain"] = fields.string(); break;
      case 5: model.origin["model_version"] = std::to_string(fields.integer()); break;
      case 6: model.origin["doc_string"] = fields.string(); break;
      case 7:
        read_graph(fields.message(), model.graph ? *model.graph : model.graph.emplace());
        break;
      case 8: read_opset(fields.message(), model.opsets); break;
      case 14: read_entry(fields.message(), model.properties); break;
      case 25: read_function(fields.message(), model.functions.emplace_back()); break;
      default: fields.skip();
    }
  }
}

}  // namespace

bool starts_like_model(Bytes bytes) {
  constexpr uint32_t ir_version = 1;
  constexpr uint32_t model_version = 5;
  constexpr uint32_t graph = 7;
  bool has_version = false;
  bool has_graph = false;
  try {
    for (Fields fields(bytes); !(has_version && has_graph) && fields.next(); fields.skip()) {
      const bool numeric = fields.number() == ir_version || fields.number() == model_version;
      if (!fields.is(numeric ? pbf_wire_type::varint : pbf_wire_type::length_delimited)) {
        return false;
      }
      has_version |= fields.number() == ir_version;
      has_graph |= fields.number() == graph;
    }
  } catch (const protozero::end_of_buffer_exception&) {
    return has_version || has_graph;
  } catch (const protozero::exception&) {
    return false;
  }
  return has_version;
}

ModelProto parse_model(Bytes bytes) {
  ModelProto model;
  try {
    read_model(Fields(bytes), model);
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorKind::invalid_model,
         "it is truncated or damaged: a field runs past the end of its data; download or export "
         "it again");
  } catch (const protozero::exception& error) {
    fail(ErrorKind::invalid_model, "it is damaged ({}); download or export it again", error.what());
  }
  return model;
}

}  // namespace ulna::onnx
