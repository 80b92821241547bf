#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include <ulna/backend/elements.hpp>

#include "graph/graph.hpp"
#include "graph/moving_elements.hpp"
#include "graph/stable_vector.hpp"

namespace ulna {

/// Adds checked nodes to a graph. A node whose inputs are all constant is folded instead: at once
/// if its result is small, else when the result is first needed. References that this returns stay
/// valid as the graph grows.
class Builder {
 public:
  explicit Builder(const Context& context, std::shared_ptr<const SourceNames> names = {});

  const Context& context() const { return context_; }

  ValueId input(const ValueInfo& info);
  ValueId constant(const TensorInfo& info, Constant constant);
  /// Copies the tensor's elements.
  ValueId constant(const Tensor& tensor);
  /// A constant of any type from stored values, converted as `store_elements` does.
  ValueId reals(const TensorInfo& info, std::span<const double> values);
  ValueId integers(const TensorInfo& info, std::span<const int64_t> values);
  /// A constant of rank 0 that stores `value`.
  ValueId scalar(const Encoding& encoding, double value);
  ValueId scalar_like(ValueId like, double value) { return scalar(encoding(like), value); }

  /// An int64 list, which is a constant unless an element moves.
  ValueId list(std::span<const Extent> elements);
  /// The int64 list `start, start + 1, ...`.
  ValueId range(Extent start, Extent count);

  /// Adds a node, and gives its first output. `encoding` is as for `Op::infer`.
  ValueId add(Op op, ValueIds inputs, const std::optional<Encoding>& encoding = {});
  /// The same, giving every output.
  ValueIds add_all(Op op, ValueIds inputs, const std::optional<Encoding>& encoding = {});

  // Shorthands for passes, and for `Term`, which is what lowerings are written with. Those that
  // would change nothing return their input.

  ValueId unary(UnaryKind kind, ValueId x) { return add(op::Unary{kind}, {x}); }
  ValueId binary(BinaryKind kind, ValueId a, ValueId b) { return add(op::Binary{kind}, {a, b}); }
  ValueId binary(BinaryKind kind, ValueId a, double b) {
    return binary(kind, a, scalar_like(a, b));
  }
  ValueId clamp(ValueId x, const Bounds& bounds);
  ValueId cast(ValueId x, DataType type);
  /// The same stored values under another quantisation, or none.
  ValueId relabel(ValueId x, const Quantization& quantization);
  ValueId reshape(ValueId x, const Extents& shape);
  /// Output axis `i` is input axis `axes[i]`.
  ValueId transpose(ValueId x, const Shape& axes);
  /// `count` indices along `axis`, from `start` in steps of `step`.
  ValueId slice(ValueId x, int axis, Extent start, Extent count, int64_t step = 1);
  ValueId broadcast(ValueId x, const Extents& shape);
  ValueId concat(ValueIds parts, int axis);

  /// For a constant.
  const Value& operator[](ValueId id) const;
  const ValueInfo& info(ValueId id) const { return infos_[index_of(id)]; }
  const Extents& shape(ValueId id) const { return info(id).shape; }
  int rank(ValueId id) const { return shape(id).rank(); }
  DataType type(ValueId id) const { return info(id).type; }
  Encoding encoding(ValueId id) const { return info(id).encoding(); }
  bool is_constant(ValueId id) const { return static_cast<bool>(values_[index_of(id)].constant); }
  /// The node that computes a value, or null for an input or a constant.
  const Node* producer(ValueId id) const;

  /// The stored elements of a constant.
  Tensor read(ValueId id) const { return (*this)[id].tensor(context_); }
  std::vector<double> read_reals(ValueId id) const;
  std::vector<int64_t> read_integers(ValueId id) const;
  /// Whether a value is a constant, or a list of integers that extents and constants alone decide.
  bool is_known(ValueId id) const {
    return is_constant(id) || (!is_float(type(id)) && moving_elements_.contains(id));
  }
  /// The elements of such a value.
  ExtentList read_extents(ValueId id) const;

  /// Nodes added from now on come from these nodes of the file.
  void set_sources(Sources sources) { sources_ = std::move(sources); }
  /// Says which tensor of the file a value is, unless that is already known.
  void name(ValueId id, int32_t source);

  Graph finish(ValueIds outputs) &&;

 protected:
  /// Goes on with a finished graph, of which it leaves only the outputs.
  Builder(const Context& context, Graph& graph);

  struct History {
    int32_t producer;
    /// How many folds must run to make this constant.
    int32_t folds;
  };

  StableVector<Value> values_;
  StableVector<ValueInfo> infos_;
  std::vector<History> histories_;
  StableVector<Node> nodes_;
  ValueIds inputs_;
  std::shared_ptr<const SourceNames> names_;

 private:
  ValueId add_value(ValueInfo info, Constant constant = {}, int32_t producer = -1,
                    int32_t folds = 0);
  ValueIds fold(Op op, std::span<const ValueId> inputs, std::vector<TensorInfo> outputs);
  /// The elements of the node's result, if they follow from extents and constants.
  std::optional<ExtentList> follow_extents(const Op& op, std::span<const ValueId> inputs,
                                           const ValueInfo& result) const;

  Context context_;
  Sources sources_;
  std::unordered_map<ValueId, ExtentList> moving_elements_;
  /// An estimate of what the values so far will take to plan, without their elements.
  uint64_t footprint_ = 0;
};

}  // namespace ulna
