#pragma once

#include <limits>
#include <span>
#include <string_view>

#include "formats/onnx/node_reader.hpp"

namespace ulna::onnx {

/// The newest version of ONNX's own domain whose changes are implemented.
inline constexpr int latest_opset = 27;
inline constexpr int any_number = std::numeric_limits<int>::max();

struct Arity {
  /// This many leading inputs must be present.
  int required = 0;
  int inputs = 0;
  int outputs = 1;

  constexpr Arity gives(int count) const { return {required, inputs, count}; }
};

constexpr Arity takes(int required, int most = 0) {
  return {required, most > required ? most : required};
}

/// How an operator relates to the quantisation around it.
enum class Quantized : uint8_t {
  /// Its lowering decides.
  as_lowered,
  /// Quantising its first input gives the same as quantising its results.
  commutes,
  /// The same for all its inputs.
  commutes_with_all,
  /// A function of each element of its only input, which on 8 bits is a table.
  tabulated,
  /// It reads only its input's shape.
  indifferent,
};

struct Operator {
  /// `domain:name`, or just the name for ONNX's own.
  std::string_view name;
  /// The oldest version of its domain that is implemented.
  int since = 1;
  Arity arity;
  /// Reads and checks the attributes, once, at load.
  Lower (*read)(NodeReader&) = nullptr;
  Quantized quantized = Quantized::as_lowered;
  /// What about it is refused, for docs/operators.md.
  std::string_view limits{};

  constexpr Operator except(std::string_view refused) const {
    return {name, since, arity, read, quantized, refused};
  }
};

/// For an operator that has no attributes.
template <Term (*function)(const OnnxNode&)>
Lower plain(NodeReader& /*node*/) {
  return function;
}

/// For one whose attributes make a callable object.
template <class Lowerer>
Lower construct(NodeReader& node) {
  return Lowerer(node);
}

/// Every operator that lowers to core operators, sorted by name.
std::span<const Operator> all_operators();
/// Null if there is none.
const Operator* find_operator(std::string_view name);
Lower read(const Operator& entry, NodeReader& node);
/// Reads `node` as the operator `name`, for one that is defined in terms of another.
Lower read_as(std::string_view name, NodeReader& node);

// The families, each in its own file under ops/.
std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> contrib_attention_operators();
std::span<const Operator> contrib_fused_operators();
std::span<const Operator> contrib_weight_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> einsum_operators();
std::span<const Operator> host_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> product_operators();
std::span<const Operator> quantization_operators();
std::span<const Operator> random_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> region_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> signal_operators();

}  // namespace ulna::onnx
