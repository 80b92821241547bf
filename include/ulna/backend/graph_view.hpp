#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ulna/backend/constant.hpp>
#include <ulna/backend/context.hpp>
#include <ulna/backend/ops.hpp>
#include <ulna/export.hpp>
#include <ulna/tensor.hpp>

// What a back end sees of a model. Views are cheap to copy, and valid only during the call that
// they are passed to.

namespace ulna {

struct Graph;
struct ViewAccess;

/// Names a constant's bytes. It is the same in every plan and session of a model, so a back end
/// can upload or pack weights once.
using ConstantKey = std::array<uint64_t, 2>;

class ULNA_API TensorView {
 public:
  /// Tells the tensors of one graph apart.
  int32_t id() const { return id_; }
  const TensorInfo& info() const;

  bool is_constant() const;
  /// The elements of a constant, which may have to be computed. They last as long as the result.
  Tensor constant() const;
  ConstantKey constant_key() const;
  /// The same bytes, not yet made, or nothing if it isn't constant. This outlives the view, and
  /// packed weights can be derived from it.
  const Constant& lazy_constant() const;

  bool operator==(const TensorView&) const = default;

 private:
  friend struct ViewAccess;
  TensorView(const Context& context, const Graph& graph, int32_t id)
      : context_(&context), graph_(&graph), id_(id) {}

  const Context* context_;
  const Graph* graph_;
  int32_t id_;
};

/// A core operator with its operands. The headers in ops/ define the kinds.
class ULNA_API NodeView {
 public:
  /// Tells the nodes of one graph apart. A node's id is greater than those of the nodes it reads.
  int32_t id() const { return id_; }
  /// Such as "conv", "binary" or "precompiled".
  std::string_view kind() const;
  /// Rises when an attribute takes a value that earlier releases lacked.
  int version() const;
  /// The most telling name: "add" for a "binary" that adds, or a custom operator's own.
  std::string name() const;
  /// Where in the model's file it came from, for messages.
  std::string origin() const;

  size_t input_count() const;
  size_t output_count() const;
  TensorView input(size_t index) const;
  TensorView output(size_t index = 0) const;
  const TensorInfo& input_info(size_t index = 0) const { return input(index).info(); }
  const TensorInfo& output_info(size_t index = 0) const { return output(index).info(); }

  /// The operator with its attributes, such as an `op::Conv`, or null if it is of another kind.
  template <class Kind>
  const Kind* as() const {
    return kind() == Kind::name ? static_cast<const Kind*>(op()) : nullptr;
  }
  /// Equal for nodes whose operators compute the same function.
  Key key() const;
  /// Computes the operator on other tensors, as `reference` would. A table can be made so.
  void evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;
  /// That of the call which is planning.
  const Context& context() const { return *context_; }

  // The same attributes by name, for code that serves several kinds.
  std::vector<std::string> attribute_names() const;
  /// Each throws if the node has no such attribute, or has one of another type. Flags are
  /// integers, enumerators are words, and a set of axes is a sorted list.
  int64_t integer(std::string_view attribute) const;
  double real(std::string_view attribute) const;
  Shape list(std::string_view attribute) const;
  std::string word(std::string_view attribute) const;

  /// The blob of a "precompiled" node, or null.
  std::shared_ptr<const void> blob() const;
  /// The nodes that a "precompiled" one stands for, in order, and with the present extents. Their
  /// ids are negative.
  std::vector<NodeView> replaced() const;

  bool operator==(const NodeView&) const = default;

 private:
  friend struct ViewAccess;
  NodeView(const Context& context, const Graph& graph, int32_t id)
      : context_(&context), graph_(&graph), id_(id) {}
  const void* op() const;

  const Context* context_;
  const Graph* graph_;
  int32_t id_;
};

/// Nodes that one back end supports. No path leaves them and comes back, so they can become one.
class ULNA_API SubgraphView {
 public:
  /// Each comes after those that it reads.
  const std::vector<NodeView>& nodes() const { return nodes_; }
  /// How many inputs of the whole graph's nodes, and outputs of the graph, are this tensor.
  int use_count(const TensorView& tensor) const { return use_counts_[tensor.id()]; }

  /// The tensors that `part` reads and doesn't compute, except constants, in order of first use.
  std::vector<TensorView> inputs_of(std::span<const NodeView> part) const;
  /// The tensors that `part` computes and something else needs.
  std::vector<TensorView> outputs_of(std::span<const NodeView> part) const;

 private:
  friend struct ViewAccess;
  SubgraphView() = default;

  std::vector<NodeView> nodes_;
  std::span<const int> use_counts_;
};

/// Replaces some nodes by one of kind "precompiled".
struct Substitution {
  /// No path may leave these and come back.
  std::vector<NodeView> nodes;
  /// The new node's name, for reports.
  std::string name;
  /// At least `inputs_of(nodes)` and `outputs_of(nodes)`, in any order. Constants that the blob
  /// has captured need not be listed.
  std::vector<TensorView> inputs;
  std::vector<TensorView> outputs;
  /// Comes back to `Backend::make_workload`. It must not hold views.
  std::shared_ptr<const void> blob;
};

/// What a back end made of a subgraph. Each node must be in exactly one part.
struct ULNA_API Rewrite {
  /// Nodes that go to the next back end after all.
  struct Failure {
    std::vector<NodeView> nodes;
    std::string reason;
  };

  std::vector<Substitution> substitutions;
  std::vector<Failure> failures;
  /// Nodes that the back end will run as they are.
  std::vector<NodeView> untouched;

  /// Adds to `untouched` the nodes of `subgraph` that are in no part yet.
  void leave_rest_untouched(const SubgraphView& subgraph);
};

}  // namespace ulna
