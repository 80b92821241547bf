#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/small_vector.hpp"

// The messages of an ONNX file as plain structs, with the fields that inference needs. Text and
// weights are views of the file's bytes.

namespace ulna::onnx {

using Bytes = std::span<const std::byte>;

/// `TensorProto.DataType`, as far as code needs to name it.
enum class ElementType : int64_t {
  undefined = 0,
  float32 = 1,
};

struct TensorProto {
  std::string_view name;
  ElementType type = ElementType::undefined;
  std::vector<int64_t> dims;
  /// The elements are in one of these, or in another file.
  std::optional<Bytes> raw_data;
  std::vector<Bytes> float_data;
  std::vector<int64_t> integer_data;
  std::vector<std::string_view> string_data;

  bool external = false;
  std::map<std::string_view, std::string_view> external_data;
  bool segmented = false;
};

struct SparseTensorProto {
  TensorProto values;
  TensorProto indices;
  std::vector<int64_t> dims;
};

struct ValueInfoProto {
  std::string_view name;
  /// What holds the tensors, outermost first, such as "optional sequence ". The rest describes
  /// those tensors.
  std::string containers;
  ElementType key_type = ElementType::undefined;
  ElementType type = ElementType::undefined;
  /// Extents that are named or unknown are `free_extent`.
  std::optional<std::vector<int64_t>> shape;
  /// One for each extent, which is empty unless it is named.
  std::vector<std::string_view> axis_names;
};

struct GraphProto;

enum class AttributeType : int64_t {
  undefined = 0,
  real = 1,
  integer = 2,
  string = 3,
  tensor = 4,
  graph = 5,
  reals = 6,
  integers = 7,
  strings = 8,
  sparse_tensor = 11,
  type = 13,
};

struct AttributeProto {
  std::string_view name;
  /// Inside a function: the attribute of the call that supplies the value.
  std::string_view reference;
  AttributeType type = AttributeType::undefined;

  float real = 0;
  int64_t integer = 0;
  std::string_view string;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string_view> strings;
  std::unique_ptr<TensorProto> tensor;
  std::unique_ptr<SparseTensorProto> sparse_tensor;
  std::unique_ptr<GraphProto> graph;
  std::unique_ptr<ValueInfoProto> value_type;
  size_t encoded_bytes = 0;
};

struct NodeProto {
  std::string_view name;
  /// Empty for ONNX's own operators.
  std::string_view domain;
  std::string_view op_type;
  std::string_view overload;
  SmallVector<std::string_view, 3> inputs;
  SmallVector<std::string_view, 1> outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::string_view name;
  std::string_view doc_string;
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<SparseTensorProto> sparse_initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

/// The version that is imported of each domain.
using Opsets = std::map<std::string_view, int64_t>;

struct FunctionProto {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  Opsets opsets;
  size_t encoded_bytes = 0;
};

struct ModelProto {
  Opsets opsets;
  std::optional<GraphProto> graph;
  std::vector<FunctionProto> functions;
  std::map<std::string_view, std::string_view> properties;
  /// As `Metadata::origin`, without the graph's fields.
  std::map<std::string, std::string> origin;
};

/// Whether the outermost fields of `bytes` are a model's, as far as they can be read.
bool starts_like_model(Bytes bytes);

/// Throws `invalid_model` if the encoding is damaged. Nothing that it encodes is checked.
ModelProto parse_model(Bytes bytes);

}  // namespace ulna::onnx
