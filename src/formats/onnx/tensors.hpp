#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "formats/onnx/proto.hpp"
#include "graph/graph.hpp"
#include "memory/string_table.hpp"
#include "os/model_file.hpp"

namespace ulna::onnx {

/// The name in ONNX's documents, in lower case.
std::string to_string(ElementType type);

/// Throws `unsupported` for a type that Ulna's tensors can't hold.
DataType any_type(ElementType type);
/// The same, and for all but core types.
DataType data_type(ElementType type);
/// Nothing for a core type, or one that is undefined.
std::optional<DataType> carried_type(ElementType type);

/// What holds `type` between operators. Unlike in their carriers, narrow integers keep their
/// values.
DataType storage_type(DataType type);

/// Makes constants of a model's tensors, and leaves their bytes in place wherever it can.
class TensorReader {
 public:
  explicit TensorReader(std::shared_ptr<const ModelFile> file) : file_(std::move(file)) {}

  Value read(const TensorProto& tensor);
  Value read(const SparseTensorProto& tensor);
  /// The numbers that stand for these strings.
  std::vector<int64_t> intern(std::span<const std::string_view> words);
  std::shared_ptr<const StringTable> strings() const { return strings_; }
  /// The external data that has been read, by its locations.
  const NamedFiles& data_files() const { return external_files_; }

 private:
  Constant stored_bytes(const TensorProto& tensor, DataType type, size_t size);
  Constant external_bytes(const TensorProto& tensor, size_t size, size_t alignment);

  std::shared_ptr<const ModelFile> file_;
  std::shared_ptr<StringTable> strings_ = std::make_shared<StringTable>();
  NamedFiles external_files_;
  std::map<std::filesystem::path, std::shared_ptr<const ModelFile>> external_paths_;
};

}  // namespace ulna::onnx
