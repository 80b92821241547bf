#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <ulna/backend/constant.hpp>
#include <ulna/report.hpp>
#include <ulna/tensor.hpp>

#include "base/small_vector.hpp"
#include "ops/op.hpp"

namespace ulna {

/// An index into `Graph::values`.
enum class ValueId : int32_t {};

constexpr size_t index_of(ValueId id) {
  return static_cast<size_t>(id);
}

using ValueIds = SmallVector<ValueId, 4>;
/// Indices in `SourceNames::nodes`.
using Sources = SmallVector<int32_t, 4>;

/// What the model's file calls its nodes and tensors. Every graph made from a model shares one.
struct SourceNames {
  std::vector<SourceNode> nodes;
  std::vector<std::string> tensors;
};

struct Value {
  /// With the samples of any extents that move.
  TensorInfo info;
  /// Set for constants, which no node produces.
  Constant constant{};
  /// The index in `SourceNames::tensors` of the tensor that this is, or -1.
  int32_t source = -1;
  /// Null unless some extent moves.
  std::shared_ptr<const Extents> moving{};

  /// The elements of a constant.
  Tensor tensor(const Context& context) const;
};

struct Node {
  Op op;
  ValueIds inputs;
  ValueIds outputs;
  /// The nodes of the file that this came from.
  Sources sources{};
  /// For a precompiled node, the range of `Graph::replaced` that it stands for.
  int32_t first_replaced = 0;
  int32_t replaced_count = 0;

  template <class Kind>
  bool is() const {
    return op.is<Kind>();
  }
  /// The operator, or null if it is of another kind.
  template <class Kind>
  const Kind* as() const {
    return op.as<Kind>();
  }
};

/// Core operators over tensors of known shapes. Each node comes after those that it reads.
/// An output may be an input, a constant, or the same value as another output.
struct Graph {
  std::vector<Value> values{};
  std::vector<Node> nodes{};
  ValueIds inputs{};
  ValueIds outputs{};
  std::shared_ptr<const SourceNames> names{};
  /// The nodes that back ends have fused. Their ids count down from -1.
  std::vector<Node> replaced{};

  const Node& node(int32_t id) const { return id < 0 ? replaced[~id] : nodes[id]; }
  Node& node(int32_t id) { return id < 0 ? replaced[~id] : nodes[id]; }
  const Value& operator[](ValueId id) const { return values[index_of(id)]; }
  Value& operator[](ValueId id) { return values[index_of(id)]; }
  const TensorInfo& info(ValueId id) const { return (*this)[id].info; }
  const Shape& shape(ValueId id) const { return info(id).shape; }
  bool is_constant(ValueId id) const { return static_cast<bool>((*this)[id].constant); }
};

/// One line for each node, for tests and debugging.
std::string to_string(const Graph& graph);

/// Where a node came from, for messages: `Conv "stem/conv"`, or the core operator's name.
std::string origin_of(const Graph& graph, const Node& node);
std::vector<SourceNode> sources_of(const Graph& graph, const Node& node);

/// What the model's file calls a value, or else `%` and its number.
std::string name_of(const Graph& graph, ValueId id);

}  // namespace ulna
