#pragma once

#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "base/limits.hpp"
#include "formats/onnx/node_reader.hpp"

namespace ulna::onnx {

inline constexpr int latest_opset = limits::onnx_opset;
inline constexpr int latest_ml_opset = 5;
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

struct Rule {
  /// `domain:name`, or just the name for ONNX's own.
  std::string_view name;
  /// The oldest version of its domain that is implemented.
  int since = 1;
  Arity arity;
  /// Reads and checks the attributes, once, at load. Null for an operator on containers.
  Lower (*read)(NodeReader&) = nullptr;
  Quantized quantized = Quantized::as_lowered;
  /// What about it is refused, for docs/operators.md.
  std::string_view limits{};
  /// Whether its only input is a map, whose keys and values it gets as two.
  bool reads_map = false;

  constexpr Rule except(std::string_view refused) const {
    return {name, since, arity, read, quantized, refused};
  }
};

/// For an operator that has no attributes.
template <Term (*function)(const OnnxNode&)>
Lower plain(NodeReader& /*reader*/) {
  return function;
}

/// For one whose attributes make a callable object.
template <class Lowerer>
Lower construct(NodeReader& reader) {
  return Lowerer(reader);
}

/// Every operator that lowers to core operators, sorted by name.
std::span<const Rule> all_rules();
/// Null if there is none.
const Rule* find_rule(std::string_view name);
Lower read(const Rule& rule, NodeReader& reader);
/// Reads the node as the operator `name`, for one that is defined in terms of another.
Lower read_as(std::string_view name, NodeReader& reader);

// The families, each in its own file under operators/.
std::vector<Rule> activation_rules();
std::vector<Rule> arithmetic_rules();
std::vector<Rule> attention_rules();
std::vector<Rule> classifier_rules();
std::vector<Rule> contrib_attention_rules();
std::vector<Rule> contrib_fused_rules();
std::vector<Rule> contrib_weight_rules();
std::vector<Rule> conversion_rules();
std::vector<Rule> convolution_rules();
std::vector<Rule> einsum_rules();
std::vector<Rule> encoder_rules();
std::vector<Rule> indexing_rules();
std::vector<Rule> movement_rules();
std::vector<Rule> normalization_rules();
std::vector<Rule> packing_rules();
std::vector<Rule> pooling_rules();
std::vector<Rule> product_rules();
std::vector<Rule> quantization_rules();
std::vector<Rule> random_rules();
std::vector<Rule> recurrent_rules();
std::vector<Rule> reduction_rules();
std::vector<Rule> region_rules();
std::vector<Rule> resize_rules();
std::vector<Rule> sampling_rules();
std::vector<Rule> shape_rules();
std::vector<Rule> signal_rules();
std::vector<Rule> string_rules();
std::vector<Rule> tree_rules();

}  // namespace ulna::onnx
