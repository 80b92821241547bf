#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ulna/export.hpp>
#include <ulna/tensor.hpp>

namespace ulna {

/// How an input or output holds its tensors.
enum class Container : uint8_t {
  tensor,
  sequence,
  map,
  maps,  ///< A sequence of maps that all have the same keys, as a classifier gives.
};

/// One input or output of a model, as its file declares it. Of a sequence, `info` describes each
/// item, and of a map, the values.
struct TensorSpec {
  std::string name;
  /// Extents that may vary between runs are `free_extent`.
  TensorInfo info;
  /// False if the file doesn't say how many axes there are. The shape is then empty.
  bool has_rank = true;
  /// Other names that select it, such as those of a TFLite signature.
  std::vector<std::string> aliases{};
  /// The shape to use when the caller has no wish: the file's own, else with 1 where free.
  Shape default_shape{};
  /// What the file calls each extent, where empty is no name. Formats without such names have none.
  std::vector<std::string> axis_names{};
  /// Its place in `Model::tensors`, or -1 if the format has no such list.
  int index = -1;

  Container container = Container::tensor;
  /// Whether it may be absent.
  bool is_optional = false;
  /// For a map.
  DataType key_type = DataType::int64;
};

/// What a model's file says of the meaning of one input or output.
struct TensorMetadata {
  /// For an input: the model expects `(x - mean) / deviation`. Each has one number, or one for each
  /// channel, or none if the file doesn't say.
  std::vector<float> mean;
  std::vector<float> deviation;
  /// For an output: a name for each index of its last axis, or else for each value that it holds.
  std::vector<std::string> labels;
  bool labels_name_values = false;
  /// For sound, in hertz. 0 if the file doesn't say.
  uint32_t sample_rate = 0;
};

struct Metadata {
  /// An entry for each input and output, in order.
  std::vector<TensorMetadata> inputs;
  std::vector<TensorMetadata> outputs;
  /// What the model's author has added: ONNX's `metadata_props`.
  std::map<std::string, std::string> properties{};
  /// Those of an ONNX file's `producer_name`, `producer_version`, `domain`, `model_version`,
  /// `doc_string`, `graph_name` and `graph_doc_string` that it has.
  std::map<std::string, std::string> origin{};
};

enum class MetadataPart { all, inputs, outputs };

/// What a node that calls a custom operator says of it.
struct CustomAttributes {
  /// ONNX attributes, or the entries of TFLite's custom options if those are a FlexBuffers map.
  /// Numbers and lists of numbers arrive as tensors of int64 or float32.
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> strings;
  /// TFLite's custom options as stored.
  std::vector<std::byte> raw;
};

/// An operator that the user supplies. Both functions may be called from several threads at once.
struct CustomOperator {
  /// The type and shape of each output. Throw `Error` to refuse.
  std::function<std::vector<TensorInfo>(std::span<const TensorInfo> inputs,
                                        const CustomAttributes& attributes)>
      describe;
  /// Fills `outputs`. The tensors are valid only during the call.
  std::function<void(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                     const CustomAttributes& attributes)>
      run;
};

struct LoadOptions {
  /// The TFLite signature to run. By default, the first subgraph runs.
  std::string signature{};
  /// By TFLite custom code, or by ONNX `domain:name`.
  std::map<std::string, CustomOperator> custom_operators{};
  /// Load a model that uses what Ulna doesn't implement, to look at it. It can't be run.
  bool allow_unsupported = false;
  /// A folder in which sessions keep the weights that they pack. Later ones, in any process, map
  /// them from there, and so start sooner and share that memory.
  std::filesystem::path cache_dir{};
  /// The bytes that the folder may hold. What was used longest ago makes room for what is added.
  uint64_t cache_limit = uint64_t{4} << 30;
  /// Which of `bundled_models` to load, if the file is a bundle of several.
  std::string member{};
  /// For a TFLite model, the memory of each buffer that its tensors mark as external, by that
  /// number less 1. It isn't copied, so it must outlive the model and its sessions, unchanged.
  std::vector<std::span<const std::byte>> external_buffers{};
};

/// The models in a bundle, such as MediaPipe's `.task` files. Empty for any other file.
ULNA_API std::vector<std::string> bundled_models(const std::filesystem::path& path);

/// A verified model. Immutable, cheap to copy, and safe to share between threads.
class ULNA_API Model {
 public:
  /// Reads a TFLite, ONNX, TOSA or saved file. Its content, not its extension, says which it is.
  /// Nothing that happens to the file afterwards changes the model.
  static Model load(const std::filesystem::path& path, const LoadOptions& options = {});
  /// Copies and reads a model that is already in memory.
  static Model from_bytes(std::span<const std::byte> bytes, const LoadOptions& options = {});

  /// Such as "TFLite" or "ONNX opset 17".
  const std::string& format() const noexcept;
  std::span<const TensorSpec> inputs() const noexcept;
  std::span<const TensorSpec> outputs() const noexcept;
  /// A TFLite file's list of all the tensors of the subgraph that runs. Other formats have none.
  /// `Session::fetch` also knows each by its index, as "#12".
  std::vector<TensorSpec> tensors() const;
  /// The outputs for inputs of these shapes, and of default shapes for the rest. Nothing if they
  /// may depend on the inputs' values.
  std::optional<std::vector<TensorInfo>> describe_outputs(
      const std::map<std::string, Shape>& shapes = {}) const;
  /// The names that `LoadOptions::signature` accepts.
  std::span<const std::string> signatures() const noexcept;
  /// How many nodes use each of the file's operators.
  const std::map<std::string, int>& operators() const noexcept;
  /// Why the model can't be run: empty, unless it was loaded with `allow_unsupported`.
  std::span<const std::string> unsupported() const noexcept;
  /// The names that `Session::fetch` accepts: those of the file's tensors.
  std::vector<std::string> tensor_names() const;
  /// Running doesn't need this, so it is read only now, and throws if `part` is damaged.
  Metadata metadata(MetadataPart part = MetadataPart::all) const;
  /// The file's content. Nothing if the model was built in code, or has weights in other files.
  /// The model keeps it in memory from then on. Throws if the file is needed and has changed.
  std::span<const std::byte> content() const;
  /// The files that it was read from: its own, and then those of its external data.
  std::vector<std::filesystem::path> files() const;
  /// A hash of what it was read from, which is the same in every release. Empty if it was built in
  /// code.
  std::string digest() const;

 private:
  friend struct ModelAccess;
  struct State;
  explicit Model(std::shared_ptr<const State> state);
  std::shared_ptr<const State> state_;
};

}  // namespace ulna
