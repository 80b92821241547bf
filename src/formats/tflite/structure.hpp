#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ulna/backend/constant.hpp>
#include <ulna/tensor.hpp>

// A TFLite model as plain data, which is all that the lowerings read. Nothing here depends on how
// the model was stored.

namespace ulna::tflite {

/// A tensor as the model declares it. Its shape holds only for the declared input shapes.
struct Declaration {
  enum class Kind : uint8_t {
    plain,
    complex,   ///< complex64, held in its carrier.
    resource,  ///< A handle to a variable.
  };

  std::string name;
  /// Its place in its subgraph's list.
  int index = -1;
  Kind kind = Kind::plain;
  TensorInfo info;
  /// The shape, with `free_extent` where it may vary.
  Shape free_shape;
  bool has_rank = true;
  /// Set for constants. Sparse, packed and blockwise ones are expanded when they are first used.
  Constant data;
  /// Whether operators keep their state in it between runs.
  bool variable = false;
  /// Why Ulna can't hold it, if it can't.
  std::string refusal;
};

/// An operator's options, by the names in schema.fbs, or by a custom operator's own.
class Settings {
 public:
  void set(std::string name, std::vector<double> numbers);
  void set(std::string name, std::string words);

  bool has(std::string_view name) const { return find(name) != nullptr; }
  /// Saturates to the range of an int32.
  int64_t integer(std::string_view name, int64_t fallback = 0) const;
  bool flag(std::string_view name, bool fallback = false) const;
  float real(std::string_view name, float fallback = 0) const;
  std::vector<int64_t> integers(std::string_view name) const;
  std::span<const double> reals(std::string_view name) const;
  std::string_view words(std::string_view name) const;

 private:
  struct Entry {
    std::string name;
    std::vector<double> numbers;
    std::string words;
  };

  const Entry* find(std::string_view name) const;

  std::vector<Entry> entries_;
};

/// Null where an optional operand is omitted.
using Declarations = std::vector<const Declaration*>;

struct Operator {
  /// A builtin's name, such as CONV_2D, or a custom code.
  std::string name;
  bool custom = false;
  int version = 1;
  Declarations inputs;
  Declarations outputs;
  /// These hold nothing but the quantisation of an integer LSTM's inner values.
  Declarations intermediates;
  Settings settings;
  /// Whether the file gives it an option that Ulna has no name for.
  bool has_unknown_option = false;
  std::vector<std::byte> custom_options;

  const Declaration* input(int index) const {
    return index >= 0 && index < std::ssize(inputs) ? inputs[index] : nullptr;
  }
};

struct Subgraph {
  Declarations inputs;
  Declarations outputs;
  std::vector<Operator> operators{};
  Declarations tensors{};
};

struct Signature {
  struct Alias {
    std::string name;
    const Declaration* tensor;
  };

  std::string name;
  int64_t subgraph = 0;
  std::vector<Alias> inputs;
  std::vector<Alias> outputs;
};

/// Not to be copied, because its parts point at its tensors.
struct Structure {
  std::deque<Declaration> tensors;
  std::vector<Subgraph> subgraphs;
  std::vector<Signature> signatures;
  /// The buffer that says what inputs and outputs mean, within the model's file.
  std::optional<std::span<const std::byte>> metadata;
};

}  // namespace ulna::tflite
