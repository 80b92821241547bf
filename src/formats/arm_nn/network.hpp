#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ulna/backend/constant.hpp>
#include <ulna/tensor.hpp>

#include "base/arm_nn_codes.hpp"
#include "os/model_file.hpp"

// An Arm NN network as plain data.

namespace ulna::arm_nn {

struct Rule;

/// A tensor as the file states it.
struct Declaration {
  /// The quantisation is there only for 8- and 16-bit integers with one scale.
  TensorInfo info;
  /// If it has one, extents that are left to be inferred are `free_extent`.
  bool has_rank = false;
  /// Those of a bias too, and those for each channel.
  std::vector<float> scales;
  int axis = 0;
  /// For a constant.
  Constant data;
};

/// Whether it states every extent.
bool is_settled(const Declaration& tensor);

/// By the names in the layer's rule.
class Descriptor {
 public:
  void set(std::string_view name, std::vector<double> numbers) {
    fields_[name] = std::move(numbers);
  }

  double real(std::string_view name) const { return field(name).front(); }
  int64_t operator[](std::string_view name) const { return static_cast<int64_t>(real(name)); }
  std::vector<int64_t> list(std::string_view name) const {
    return {field(name).begin(), field(name).end()};
  }
  Shape shape(std::string_view name) const { return Shape(list(name)); }
  bool has(std::string_view name) const { return fields_.contains(name); }

 private:
  const std::vector<double>& field(std::string_view name) const { return fields_.at(name); }

  std::map<std::string_view, std::vector<double>> fields_;
};

struct Connection {
  /// A place in `Network::layers`.
  size_t layer = 0;
  size_t output = 0;
  /// What its reader takes the tensor for.
  std::optional<Declaration> view{};
};

struct Layer {
  Kind kind{};
  /// Null if Ulna doesn't know the kind.
  const Rule* rule = nullptr;
  std::string name;
  int32_t binding = 0;
  std::vector<Connection> inputs;
  std::vector<Declaration> outputs;
  /// Those that the layer holds itself. One that is left out has no data.
  std::vector<Declaration> constants;
  Descriptor descriptor;
  bool has_unknown_field = false;
};

struct Network {
  std::vector<Layer> layers;
  /// Before release 21.08, a depthwise layer held its weights as [multiplier, channels, H, W].
  bool has_old_depthwise_weights = true;
};

/// Verifies every offset, and that every connection leads to an output.
Network read_network(const std::shared_ptr<const ModelFile>& file);

}  // namespace ulna::arm_nn
