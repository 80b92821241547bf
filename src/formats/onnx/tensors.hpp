#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "formats/onnx/proto.hpp"
#include "graph/graph.hpp"
#include "os/model_file.hpp"

namespace ulna::onnx {

/// The name in ONNX's documents, in lower case.
std::string to_string(ElementType type);

/// Throws `unsupported` for a type that Ulna's tensors can't hold.
DataType data_type(ElementType type);

constexpr bool is_4_bit(ElementType type) {
  return type == ElementType::int4 || type == ElementType::uint4;
}

/// The same as `data_type`, but 4-bit integers are held in 8 bits.
DataType storage_type(ElementType type);

/// Makes constants of a model's tensors, and leaves their bytes in place wherever it can.
class TensorReader {
 public:
  explicit TensorReader(std::shared_ptr<const ModelFile> file) : file_(std::move(file)) {}

  Value read(const TensorProto& tensor);
  Value read(const SparseTensorProto& tensor);
  /// The external data that has been read, in the order of its locations.
  std::vector<std::shared_ptr<const ModelFile>> data_files() const;

 private:
  Constant stored_bytes(const TensorProto& tensor, DataType type, size_t size);
  Constant external_bytes(const TensorProto& tensor, size_t size, size_t alignment);

  std::shared_ptr<const ModelFile> file_;
  std::map<std::string_view, std::shared_ptr<const ModelFile>> external_files_;
  std::map<std::filesystem::path, std::shared_ptr<const ModelFile>> external_paths_;
};

}  // namespace ulna::onnx
